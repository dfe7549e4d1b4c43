# The words that the `rules` labeler knows.
#
# To add your own, write a file of this shape that holds only the additions, and pass it with
# `--set labeler.vocabulary=FILE`. That file can also `add`, `drop` and `rename` findings:
#   add: {Pectus Excavatum: [pectus, funnel chest]}
#   drop: [Pleural Other]
#   rename: {Lung Lesion: Nodule or Mass}
#
# How a phrase is matched
#   - Whole words, in any case. Hyphens count as spaces.
#   - Plurals in -s and -ies, and British spellings (oedema, tumour, visualised), need no entry.
#   - (a|b) is a choice. An empty choice makes it optional: (left|) base, atelecta(sis|tic).
#   - Where phrases overlap, the one that starts first wins, then the longest. So "pericardial
#     effusion" is never read as "effusion", nor "no change" as "no".
#   - A full stop stands for the end of the sentence.
#   - Adverbs may stand inside a cue: "cannot exclude" matches "cannot safely exclude".
#
# What a finding can list
#   named_by          phrases that mean it
#   loosely_named_by  phrases that mean it, unless one of `unless_near` is within five words
#   hinted_by         phrases that make it uncertain, with the same exception
#   named_in_context_by
#                     vague words that mean it if a word of `context` is in the same sentence, and
#                     nearer than any word of `other_context`
#   sites             anatomy that has it when `described_as` one of those words, does not have it
#                     when called normal, and may have it when the report says no more than one of
#                     the words in `left_open_by`

findings:
  Enlarged Cardiomediastinum:
    named_by:
      - mediastinal (mass|masses|tumor|hematoma)
    sites:
      - (cardiomediastinum|mediastinum|vascular pedicle)
      - (cardiomediastinal|cardio mediastinal|mediastinal) (silhouette|contour|shadow|width|size|outline|structure|configuration|)
    described_as:
      - (enlarged|enlargement|wide|widened|widening|broad|broadened|broadening|prominent|prominence)
      - borderline (enlarged|enlargement)
    left_open_by:
      - (stable|unchanged|similar|borderline)

  Cardiomegaly:
    named_by:
      - (cardiomegaly|cardiomegalia|cardiac hypertrophy|cmg|megalocardia|cor bovinum)
      - (large|big|huge|bulky|oversized|boot shaped) (heart|cardiac silhouette|cardiac shadow)
    hinted_by:
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf|adhf|lvh|rvh|lae|lve)
      - (ventricular|atrial|biventricular|biatrial|chamber) (enlargement|dilatation|dilation)
      - (enlarged|dilated) (left|right) (atrium|ventricle)
    sites:
      - (heart|cardiac|cardiopericardial|cardio pericardial) (size|silhouette|shadow|contour|outline|diameter|)
      - &ratio (cardiothoracic ratio|cardiothoracic index|cardio thoracic ratio|cardio thoracic index|cardiac thoracic ratio|cardiac/thoracic ratio|cardio/thoracic ratio|cardiac to thoracic ratio|heart to chest ratio|heart to thorax ratio|cardiac ratio|ct ratio|c t ratio|c/t ratio|c:t ratio|ct index|ctr|cti|heart occupies|heart occupying|heart spans|heart takes up)
      - (size|width|diameter) of the heart
    described_as:
      - (enlarged|enlargement|enlargement in|enlarging|increased|increase in|prominent|prominence|dilated|dilatation|widened|globular|↑)
      - (raised|elevated|high|exaggerated)
      - borderline (enlarged|enlargement)
      - (is|remains|appears|looks|seems|mildly|slightly|moderately|markedly|very|too|borderline|:) (large|big|bulky)
    left_open_by:
      - (stable|unchanged|similar|borderline)

  Lung Lesion:
    named_by:
      - (lung|pulmonary|bronchogenic) (nodule|mass|masses|lesion|tumor|neoplasm|cancer|carcinoma|malignancy|metastasis|metastases)
      - (coin|cavitary|cavitating|cavitatory|cannonball|cannon ball) lesion
      - (micronodule|pancoast|aspergilloma|mycetoma|hamartoma|spn)
    loosely_named_by:
      - (nodule|mass|masses|tumor|neoplasm|carcinoma|adenocarcinoma|metastasis|metastases)
      - (nodular|round|rounded|spiculated|solid|focal|cystic|circumscribed|lobe|hilar|apical|parenchymal) lesion
      - (non|partly|partially) calcified (lung|pulmonary|) nodule
      - (rul|rml|rll|lul|lll) ca
      - (lung mets|pulmonary mets|nsclc|sclc|lung ca|ca lung|bronchogenic ca)
      - (metastatic|neoplastic) (disease|process|deposit|lesion)
      - (nodular|masslike|mass like|spiculated) (opacity|opacification|density|shadow)
      - (patchy|diffuse) nodular (density|shadow)
      - (reticular|reticulo) nodular opacity
    hinted_by:
      - (malignancy|nodularity)
    unless_near:
      - (thyroid|breast|neck|axillary|abdominal|hepatic|liver|renal|splenic|adrenal|skin|cutaneous|chest wall|nipple)
      - (bone|bony|osseous|skeletal|lytic|osteolytic|blastic|sclerotic|vertebral|humeral|humerus)
      - (brain|colon|prostate|gastric|esophageal|ovarian|body)
    named_in_context_by:
      - (lesion|sol)
    context:
      - (lung|pulmonary|intrapulmonary|parenchyma|parenchymal|lobe|lobar|lingula|lingular|segment|zone|midzone|midlung|field)
      - (apex|apices|apical|base|basal|basilar|bibasal|bibasilar|hilum|hilar|perihilar|parahilar|suprahilar|infrahilar|retrocardiac|paracardiac|subpleural)
      - (rul|rml|rll|lul|lll|ruz|rmz|rlz|luz|lmz|llz|hemithorax|endobronchial|spiculated|cavitating|lobulated)
    other_context:
      - (bone|bony|osseous|skeletal|lytic|osteolytic|blastic|osteoblastic|sclerotic|destructive|expansile)
      - (rib|clavicle|scapula|humerus|humeral|sternum|spine|vertebra|vertebral|shoulder)
      - (fibrotic|fibrous|exudative|infiltrative|inflammatory|cerebral)
      - (skin|cutaneous|wall|breast|neck|thyroid|liver|hepatic|renal|kidney|splenic|adrenal|abdomen|abdominal|brain|pleura|mediastinal|mediastinum)

  Lung Opacity:
    named_by:
      - (opacity|opacification|opacified|infiltrate|infiltration|infiltrative|haziness|haze|shadowing|reticulation|exudation)
      - (airspace|air space|alveolar|interstitial|parenchymal|interstitial lung) (disease|process|abnormality|pattern|filling|thickening|density|shadow)
      - (airspace|air space|alveolar|interstitial) change
      - (patchy|hazy|streaky|linear|confluent|fluffy|diffuse|bandlike|band like|ill defined|lobe|basilar|bibasilar|pulmonary) (density|shadow)
      - (ggn|aso)
      - (increased|increase in) (retrocardiac|basal|apical|perihilar) density
      - density of the (left|right) (upper|middle|mid|lower|) (lung|lobe|zone|base|hemithorax) is increased
      - (basal|basilar|bibasal|bibasilar|bilateral|patchy|lobe|multifocal|rll|lll|rul|lul|rml) asd
      - (increased|increase in|increasing|greater|higher) (lung|parenchymal|pulmonary) (density|attenuation)
      - (ground glass|groundglass|ggo|white out|whiteout|opaque hemithorax|radiopacity|crazy paving|high density shadow)
      - (reticular|reticulonodular|reticulo nodular|miliary) (pattern|change|marking|shadow|mottling|density)
      - (reticular|reticulo) nodular opacity
      - (patchy|diffuse) nodular (density|shadow)
      - (pleuroparenchymal|pleuro parenchymal|pleural parenchymal) (scar|scarring)
      - (nodular|masslike|mass like|spiculated) (opacity|opacification)
    loosely_named_by:
      - (scar|scarring)
    unless_near:
      - (surgical|skin|thoracotomy|sternotomy|pleural)
    named_in_context_by:
      - (hyperdensity|hyperdense|denser|more dense|whiter|veiling|clouding|fibrohazed)
      - (is|are|appears|looks) (opaque|white)
      - (homogeneous|homogenous|inhomogeneous|heterogeneous|faint|area of|wedge shaped|triangular) (density|radiodensity)
      - (increased|increase in|greater|higher|high|raised|abnormal) (density|radiodensity|attenuation|whiteness)
      - (reduced|decreased|diminished|loss of|reduction in|decrease in) (translucency|lucency|radiolucency|transradiancy|transparency|aeration)
      - (density|attenuation) (is|appears) (increased|higher|greater)
      - increased in (density|attenuation)
    context:
      - (lung|pulmonary|parenchyma|parenchymal|lobe|lobar|lingula|lingular|zone|midzone|midlung|field|hemithorax)
      - (apex|apices|apical|base|basal|basilar|bibasal|bibasilar|perihilar|parahilar|suprahilar|infrahilar|retrocardiac|paracardiac|behind|left|right)
      - (rul|rml|rll|lul|lll|ruz|rmz|rlz|luz|lmz|llz)
    other_context:
      - (calcific|calcified|calcification|metallic|metal|radiopaque|foreign|nodular|round|rounded|mm|cm|granuloma|tubular|clip)
      - (bone|bony|osseous|rib|clavicle|scapula|humerus|humeral|spine|vertebra|vertebral|sclerotic)
      - (breast|nipple|soft|wall|neck|abdomen|abdominal|quadrant|liver|hilum|hila|mediastinum|mediastinal|paratracheal)
    sites:
      - (interstitial|lung|bronchovascular|pulmonary) marking
      - (interstitium|interstitial)
    described_as:
      - (increased|increase in|prominent|prominence|coarse|coarsened|coarsening|accentuated|thickened|irregular|reticular)

  Edema:
    named_by:
      - (pulmonary|interstitial|alveolar|lung) edema
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf|lvf|adhf|ahf|left ventricular failure|congestive failure|cardiac decompensation)
      - (apo|ape|hf|acpo|acpe|cpo|ncpe)
      - (fluid|water) (in|on|within) (the|both) (left|right|) (lung|alveoli|interstitium)
      - (interstitial|alveolar) fluid
    loosely_named_by:
      - edema
    # Congestion is the stage before edema, and reports often say "congestion without edema".
    hinted_by:
      - (pulmonary|) (vascular|venous|) (congestion|engorgement|redistribution)
      - (congestive change|cephalization|upper lobe diversion|upper lobe blood diversion|kerley)
      - (fluid|volume) overload
      - (pulmonary|) venous hypertension
      - (congested|engorged|pvc|pvh|uld|ulbd|upper lobe venous diversion)
    unless_near:
      - (soft tissue|subcutaneous|chest wall|leg|limb|extremity|pedal|ankle|peripheral|pitting|laryngeal|cerebral|facial|marrow|nasal|pharyngeal)

  Consolidation:
    named_by:
      - consolidat(ion|ive|ed|ing|ory)
    hinted_by:
      - air bronchogram

  Pneumonia:
    named_by:
      - (pneumonia|bronchopneumonia|pleuropneumonia|pneumonic|bronchopneumonic|pna|lrti|hap|vap|hcap|bpn|pjp)
    loosely_named_by:
      - (infection|infectious|infective|superinfection)
    hinted_by:
      - (pneumonitis|pneumonitic)
      - (lung|pulmonary|lobe) inflammation
      - inflammation (in|of) (the|both) (left|right|) (upper|middle|lower|) (lung|lobe)
    unless_near:
      - (granulomatous|tuberculous|tuberculosis|prior|previous|old|remote|past|healed|sequela|sequelae)
      - (urinary|wound|hiv|upper respiratory|bloodstream|skin)
    named_in_context_by:
      - cap
    context:
      - (rul|rml|rll|lul|lll|lobe|lobar|zone|base|basal|basilar|lingula|lingular|keeping|consistent|compatible|suggest|suggestive|suggesting|concerning|likely|evidence|feature|finding|c|?|severe|impression)
    other_context:
      - (apical|apex|biapical|pleural|ct|bottle|pen|duodenal|fibrous|cartilage|end)

  Atelectasis:
    named_by:
      - (micro|)atelecta(sis|ses|tic|sia)
      - (atx|atel|atelectesis|atalectasis)
    loosely_named_by:
      - collaps(e|ed)
    unless_near:
      - (vertebral|vertebra|vertebrae|wedge|endplate|tracheal|circulatory|cardiovascular)

  Pneumothorax:
    named_by:
      - (hydro|hemo|pyo|)pneumothora(x|ces|xes|cies)
      - (ptx|pneumo|hptx|htpx|ptxs|visceral pleural line|visceral pleural edge|pneumothroax|pleural air|pleural gas|intrapleural air|intrapleural gas)
      - &level air fluid level (is seen|is present|is noted|) (in|within) the (left|right|) pleural (space|cavity)
      - &both pleural (fluid|air|gas) (and|or|/) (fluid|air|gas)
      - (air|gas) (at|over|above|outlines|outlining) the (left|right|) (lung|) apex
      - (air|gas) between the (left|right|) lung and (the|) (chest wall|ribs|rib cage)
      - (air|gas) (has collected|has accumulated|is seen|is present|) (around|outside|surrounding|surrounds|separates|separating) the (collapsed|) (left|right|) lung
    named_in_context_by:
      - (air|gas|free air|free gas)
    context:
      - (pleura|pleural|intrapleural|tension|hemithorax)
    other_context:
      - (diaphragm|hemidiaphragm|subdiaphragmatic|subphrenic|abdomen|peritoneal|stomach|gastric|bowel|colon|hernia|esophagus|trachea)
      - (subcutaneous|soft|wall|neck|mediastinum|mediastinal|pericardial|cyst|abscess|bulla|mass|room|entry|cardiac)

  Pleural Effusion:
    named_by:
      - pleural (effusion|fluid|collection)
      - pleural (and|or|/) pericardial effusion
      - (hydro|hemo|chylo|hydropneumo|hemopneumo|pyopneumo)thora(x|ces)
      - (empyema|subpulmonic fluid|fissural fluid)
      - *both
      - *level
      - fluid level (in|within) the (left|right|) pleural (space|cavity)
      - (plef|ple|fluidothorax|fluido thorax|hptx|htpx|htx|pleff|pleural liquid|intrapleural fluid|exudative pleurisy|wet pleurisy)
      - (fluid|water) (around|outside|surrounding|surrounds|beneath|under) (the|both) (left|right|) lung
    loosely_named_by:
      - effusion
    hinted_by:
      - meniscus
    unless_near:
      - (pericardial|joint|shoulder|knee)
    named_in_context_by:
      - (fluid|liquid|blood|pus|free fluid)
    context:
      - (pleura|pleural|intrapleural|subpulmonic|subpulmonary|fissure|costophrenic|cp|cpa|sulcus|recess|hemithorax|layering|layer|meniscus|around|loculated)
      - (base|basal|basilar|bibasal|bibasilar|side|sided|bilateral|bilaterally|left|right)
    other_context:
      - (pericardial|pericardium|heart|below|subphrenic|subdiaphragmatic|abdomen|abdominal|peritoneal|ascites|stomach|gastric|bowel|hernia|esophagus|joint|shoulder|subcutaneous|soft|wall|breast|mediastinal)
      - (cyst|cystic|abscess|bulla|cavitary|cavitating|mass|lobe|zone|interstitial|alveolar|iv|intravenous|resuscitation|status|balance|vessel|flow|diversion|culture|pressure|test)

  Pleural Other:
    named_by:
      - (pleural|pleuroparenchymal|pleuro parenchymal|pleural parenchymal) (thickening|plaque|calcification|fibrosis|reaction|adhesion)
      - pleural (scar|scarring)
      - (fibrothorax|mesothelioma|pachypleuritis|calcified plaque of the pleura)
      - (apical|biapical|pleural) (cap|capping)
    sites:
      - (pleura|pleurae)
    described_as:
      - (thickened|thickening)

  Fracture:
    named_by:
      - flail (chest|segment)
      - broken (rib|clavicle|bone)
    loosely_named_by:
      - (fracture|fractured|fx)
    unless_near:
      - (wire|lead|catheter|stent|electrode)
    named_in_context_by:
      - (#|break|crack|cracked|broken)
    context:
      - (rib|clavicle|clavicular|scapula|sternum|sternal|humerus|humeral|vertebra|vertebral|spine|bone|bony|nof|noh|shaft|cortex|cortical)
      - (acute|old|healed|healing|displaced|undisplaced|nondisplaced|comminuted|compression|wedge|crush|pathological)
    other_context:
      - (wire|lead|catheter|tubing|sternotomy|suture|accession|mrn|id|case|order|phone|room|film|image|series)

  Support Devices:
    named_by:
      - (tube|tubing|catheter|cath|cannula|cannulae|drain|pigtail|sheath|introducer|electrode|device|shunt tubing)
      - (ett|ngt|ogt|tpm|dlt|pcd|uvl|ual|picc|cvc|cvl|uvc|uac|icd|aicd|ppm|crt d|iabp|lvad|ecmo|impella|vp shunt|ventriculoperitoneal shunt)
      - (pacemaker|pace maker|pacer|defibrillator|stimulator|neurostimulator|loop recorder|pulse generator|balloon pump)
      - (crt|crt p|crtd|crtp|icc|ijv catheter|njt|rvad|bivad|vad|cied|ilr|s icd|tpw|eca|ipc|tivad|cvad|pacing system|pacing box|pacing device)
      - (permcath|perm cath|vascath|port a cath|chemoport|powerport|infusaport|infusport|lifeport|groshong|broviac|quinton|shiley|mahurkar|tesio|cordis|trialysis|powerline|powerpicc|hemosplit|tenckhoff|midline catheter)
      - (ryle|ryles|levin|corpak|keofeed|dobhof|salem sump|sengstaken|pleurx|heimlich valve|tube thoracostomy|tracheotomy|swan|neoline|longline)
      - (implantable monitor|implanted monitor|cardiac monitor implant|reveal monitor|micra|linq|cardiomems|heartmate|heartware|watchman|amplatzer|atriclip|occluder|cardioverter|resynchronization|endobronchial valve)
      - (support|supporting|monitoring|life support|medical|indwelling) (apparatus|hardware|equipment|line)
      - (angio|hemo|intra|pleuro|pneumo|thora|duo)cath
      - (bard|vital|smart|mini)port
      - (uwsd|underwater seal|support structure)
      - (central venous|vascular|venous|dialysis) access
      - (tracheostomy|trach|intubated|intubation|dobhoff|dobbhoff|swan ganz|hickman|permacath|portacath|mediport|port)
      - (central|venous|arterial|picc|pic|jugular|ij|ijv|ej|ejv|rij|lij|cv|pa|ua|uv|iv|intravenous|vein|hemodialysis|hd|tunneled|tunnelled|infusion|feeding|nasogastric|ng|subclavian|dialysis|umbilical|femoral|support|cvp|lumen|long) line
      - (ng|og|nj|et|nasogastric|endotracheal) (tip|in situ|in place|terminates|ends)
      - lines (and|/|,) (tube|device|drain)
      - (pacing|atrial|ventricular|ra|rv|lv|epicardial|sinus|transvenous) (lead|wire)
      - (prosthetic|mechanical|artificial|bioprosthetic|replaced) (aortic|mitral|tricuspid|pulmonic|pulmonary|heart|cardiac|) valve
      - (valve|valvular) (prosthesis|prostheses|replacement|repair|surgery)
      - (annuloplasty|tavr|tavi|avr|mvr|mitraclip)
      - (embolization|embolism|endovascular) coil
      - (screw|plate) fixation
      - (fractured|) fixation (screw|plate|rod|hardware)
      - tip (in|at|within|overlying|overlies|projects over|terminates in) the (upper|mid|low|lower|high|distal|) (svc|superior vena cava|cavoatrial junction)
    loosely_named_by:
      - (wire|lead|stent)
    # These are left by surgery or lie outside the patient.
    unless_near:
      - (sternotomy|sternal|cerclage|suture|ecg|ekg|monitor|monitoring|telemetry|external|overlying|marker)
      - (coronary|aortic|vascular|graft)
    named_in_context_by:
      - (line|tip|apparatus|generator|reservoir|pump|drainage|monitor|et|ng|og|nj|ij|rij|lij)
    context:
      - (none|nil|tip|line|situ|place|placed|placement|position|positioned|sited|inserted|insertion|implanted|terminates|terminating|removed|removal|withdrawn|advanced|coiled|kinked|unchanged)
      - (svc|ivc|cava|cavoatrial|atrium|brachiocephalic|vein|stomach|duodenum|carina|esophagus|esophageal)
    other_context:
      - (kerley|septal|pleural|visceral|fracture|lucent|suture|staple|skin|fold|paraspinal|paratracheal|junction|axillary|midclavicular|scapula|scapular|rib|clavicle|effusion|postural|ecg|ekg)

  # These have no column, but a report that has one is not No Finding. As in CheXpert's labels,
  # a tortuous or ectatic aorta, spondylosis and hyperexpanded lungs are not enough.
  Other Abnormality:
    named_by:
      # Lungs and airways
      - (emphysema|emphysematous|copd|bulla|bullae|bullous|bleb|air trapping|pneumatocele|cyst|cystic)
      - hyper(inflated|inflation)
      - (obstructive|chronic) (lung|pulmonary|airway) (disease|change)
      - (fibrosis|fibrotic|fibronodular|honeycombing|ild|sarcoid|sarcoidosis|silicosis|asbestosis|pneumoconiosis)
      - (granuloma|granulomata|granulomatous|tuberculosis|tuberculous|tb|ptb|koch|kochs|histoplasmosis)
      - calcified (lung|pulmonary|) nodule # a healed granuloma
      - (bronchiectasis|bronchiectatic|bronchitis|bronchiolitis|cuffing|thickening|cavity|cavitation|cavitary|abscess)
      - (ards|respiratory distress syndrome|aspiration|contusion|hemorrhage|infarct|embolism|volume loss)
      - (increased|increase in|increasing|greater|higher|high|raised|abnormal) density
      - no air entry
      - no (air|gas) in the (left|right|) (lung|upper|middle|lower|stomach|bowel|abdomen)
      - (below|less than) normal
      - (obliterated|obliteration|bhl)
      - (lesion|density|radiodensity|cancer|lymphoma|blunting|blunted|air fluid level|fluid level)
      # Mediastinum and vessels
      - (pericardial|joint) (effusion|fluid)
      - (right sided aortic arch|right aortic arch|cervical rib|pneumomediastinum|pneumopericardium|adenopathy|lymphadenopathy|goiter|goitre|dextrocardia|situs inversus)
      - (mediastinal|tracheal) (shift|deviation)
      - (shift|deviation) of the (mediastinum|mediastinal|heart)
      - (atherosclerosis|atherosclerotic|atheroma|atheromatous|calcified|calcific|calcification|aneurysm|aneurysmal|dissection)
      - pulmonary (arterial|artery|) hypertension
      # Diaphragm and below
      - (hernia|herniation|herniated|eventration|pneumoperitoneum|foreign body)
      - (free|subdiaphragmatic|intraperitoneal|subcutaneous) (air|gas)
      - (subcutaneous|surgical) emphysema
      - (air|gas) (under|below|beneath) the (left|right|) (diaphragm|hemidiaphragm)
      # Bones
      - (degenerative|degeneration|djd|arthritis|arthritic|osteoarthritis|arthropathy)
      - (dextro|levo|kypho|)scolio(sis|tic)
      - (kyphosis|osteopenia|osteopenic|osteoporosis|demineralization|demineralized|deformity|dislocation|pectus|wedging)
    sites:
      - (diaphragm|hemidiaphragm|hilum|hila|hilar|aorta|aortic knob|aortic knuckle|aortic arch|pulmonary artery|lymph node|trachea)
      - (pulmonary|) (vasculature|vascularity|vessel|vascular marking)
    described_as:
      - (elevated|elevation|raised|flattened|flattening|deviated|deviation|shifted)
      - (enlarged|enlargement|prominent|prominence|dilated|dilatation|widened|increased|indistinct|bulky)

# Words that say whether a finding is there. Those that end in _after follow it; the others that
# act on a finding come before it.
cues:
  negation:
    - (no|not|without|w/o|w/out|nor|neither|never|nil|absent|absence of|lack of|denies|denied)
    - negative (for|of)
    - (free|clear|clean|devoid|void|spared|exempt) (of|from)
    - (unaffected by|uninvolved by|disregard|ignore)
    - (not|don't) (think|believe|feel|convinced) (that|) there (is|are)
    - (lack|lacking|sans|nowhere)
    - &quantifier (none of|neither|neither of|nothing|no part of)
    - (isn't|aren't|doesn't|don't|didn't|wasn't|rather than|instead of|as opposed to|ruled out|ruling out)
    - (cannot|can not|can't|could not|couldn't|not|don't|didn't|unable to|not able to|failed to|fail to|no longer) (see|identify|detect|find|appreciate|visualize|demonstrate|discern|perceive|observe|confirm|make out|locate|recognize|convince myself of|pick up|spot|note)
    - (mimic|mimicking|mimicked|simulate|simulating|simulated|imitate|imitating|imitated|emulate|emulating|pseudo|spurious)
    - (masquerade|masquerading|masqueraded|posing|misread|misinterpreted|misdiagnosed|disguised) as
    - (pass|passes|passing) for
    - (mistaken|confused) (for|with|as)
    - (false|spurious|misleading) (impression|appearance) of
    - illusion of
    - no change (to suggest|suggesting|suggestive of|consistent with|to indicate)
    - not (associated|accompanied|consistent|compatible) (with|by)
    - (failed|fails) to (show|reveal)
    - (not|no longer|doesn't|don't|didn't) (show|reveal)
  quantifier: # negations that are a subject: "neither lung shows ..."
    - *quantifier
  predicate_negation: # negations that end at a comma, unless an "or" is still to come
    - (not|isn't|aren't|wasn't)
  negation_after:
    - (absent|excluded|ruled out)
    - (not|no longer|isn't|aren't|wasn't|cannot|can't|couldn't|unable to|nowhere to) (be|been|) (well|) (seen|visualized|identified|present|evident|appreciated|appreciable|visible|demonstrated|demonstrable|detected|detectable|apparent|noted|observed|found|suspected|discerned|discernible|identifiable|perceived|perceptible|made out|confirmed|shown|recognized|depicted)
    - no longer (exists|persists|there)
    - (not|doesn't|don't) (appear|seem) (to be|) (present|visible|there)
    - (:|–|) (none|no|nil|negative|not) .
    - (:|–) (none|n/a|not applicable|no evidence .|no evidence of .|no signs .|not detected)
    - ": there (is|are) none"
    - (mimicked|simulated|imitated) by
    - (mimic|mimicker) .
    - (is|was|were|reported|described|made|dictated) (in error|an error|a typo|a typographical error|a dictation error|incorrect|erroneous|retracted|not real)
  exclusion: # these deny, unless a word that is `unsettled` comes before them
    - (excluded|ruled out)
  suffix_negation: # denies the word just before it
    - free
  artefact: # denies what "is" one
    - (skin fold|skinfold|nipple shadow|artefact|artifact|artefactual|artifactual|summation|superimposition|composite shadow|mach band|mach effect)
    - (breast|scapular|companion) (shadow|edge|border|tissue)
  likeness: # denies what follows if an artefact is named, and otherwise is an interpretation
    - (resemble|resembling|looks like|looking like)
    - (give|giving|create|creating|produce|producing) (the|an|a) (appearance|impression) of

  # These deny, unless a word that is `unsettled` or means `partly` is next to them.
  resolution:
    - (resolved|cleared)
    - &completely (completely|fully|entirely|totally|wholly|successfully) (regressed|receded|drained|aspirated|tapped|remitted|involuted|improved|reexpanded|re expanded|reinflated|re inflated|decompressed|treated|reversed|faded|eased|relieved)
    - (interval clearing|successful drainage|successful aspiration|surgical removal) of
    - (resolution|clearance|disappearance|resorption|reabsorption|resection|excision|evacuation) of
    - (complete|total|full) (interval|) (clearing|regression|drainage|absorption|remission|involution|subsidence|reexpansion|re expansion|aspiration|removal) of
  resolution_after:
    - (resolved|cleared|disappeared|vanished|gone|dissipated|subsided|abated|settled|resorbed|reabsorbed|absorbed|resected|excised|evacuated)
    - *completely
    - (dried up|faded away|gone away|sealed|eliminated|eradicated|cured|surgically removed)
    - (faded|regressed|receded|drained|aspirated|remitted|involuted|reexpanded|re expanded) (completely|fully|entirely|totally|in full|to dryness)
    - been (drained|aspirated) .
    - (complete|total|full) (resolution|regression|clearance|clearing) .

  # "Likely", "probable" and "consistent with" are under `link`: they leave a finding positive.
  hedge:
    - (may|might|could|maybe|perhaps|possible|possibly|possibility|potential|potentially|conceivably|equivocal|whether|either|?)
    - (question|questioned|questionable|questionably|query|suspect|suspected|doubt|doubtful|unlikely|less likely|alternatively)
    - (versus|vs|±|plus or minus|plus/minus|with or without|with/without|qy|arguably|arguable|debatable|dubious|doubtfully|equivocally)
    - (differential|ddx|dd|d/d|d/dx|consideration|consider)
    - (is|are|remains|) (indeterminate|inconclusive|equivocal|uncertain|unclear|questionable|doubtful|nondiagnostic|non diagnostic|not diagnostic|not definitive|not conclusive|borderline) (for|of|regarding|as regards|with regard to|with respect to)
    - whether (or not|) there (is|are)
    - (is|are|remains|) (uncertain|unclear|unsure|doubtful|questionable|debatable|not sure|not certain|not clear|cannot be sure|cannot be certain|cannot tell|cannot say|cannot determine|hard to say|hard to tell|difficult to say|difficult to tell|difficult to determine|wonder) (if|whether|about|as to|that) (there is|there are|)
    - (chance|hint|low probability|low likelihood|specter|spectre) of
    - differential (diagnosis|diagnoses|consideration|) (is|are)
    - (cannot|can't|not|unable to) (rule|discount|dismiss)
    - correlat(e|ion) (clinically|) (for|as to)
    - can be seen (in|with)
    - (possible|possibility|suspect) that there (is|are)
  excluding: # a hedge on what follows or, if nothing does, on what came before
    - (exclude|rule out|r/o)
  interpretation: # a hedge, except in "no opacity to suggest pneumonia"
    - (suggest|suggesting|suggestive|suggestion|suspicious for|suspicious of|suspicion|concerning for|concern for|concern of|worrisome|worrying for|s/o|c/f)
  hedge_after:
    - (cannot|can not|can't|could not|not|to) be (discounted|dismissed|ruledout|eliminated)
    - (not|non) (excludable|excludible)
    - (possibility|consideration) .
    - (cannot|can not|can't|could not) be (determined|established|ascertained)
    - (to|should|must) be (confirmed|looked for|sought)
    - not impossible
    - (requires|require|needs|warrants|merits|awaits|pending|for) (exclusion|ruling out|excluding|consideration) (.|)
    - (should|must|to) be (kept|borne) in mind
    - (is|are|be|remains|seems) (also|) (possible|suspected|questioned|suggested|considered|unlikely|less likely|equivocal|questionable|doubtful|debatable|dubious|arguable|conceivable|plausible|queried|suspect|entertained|improbable|unconfirmed|not certain|not definite|not convincing|in doubt|in question)
    - (is|are|be|remains) (also|) (a|another) (possibility|consideration|concern|differential)
    - (may|might|could) (also|) (be present|coexist|have this appearance|have a similar appearance|appear similar)
    - (is|are|be|remains|included) (in|on|within|among) the differential
    - (suspected|unlikely|less likely|possible|possibly|doubtful|questionable|equivocal|queried|?) .
  unknown_nature: # a hedge after any finding but a lesion, an opacity or a fracture
    - (is|are|remains) (indeterminate|uncertain|unclear|inconclusive)

  # These deny only support devices.
  removal:
    - (removed|removal of|explantation of|discontinuation of)
  removal_after:
    - (removed|removal|discontinued|explanted|taken out|pulled out|no longer in place|no longer in situ)

  # The finding is still there.
  no_change:
    - (no|not|without) (significant|substantial|appreciable|relevant|definite|major|much|gross|marked|) (interval|) (change|changed|altered|increase|decrease|improvement|improved|worsening of|worsening in|progression|reduction|difference)
    - no (significant|) (interval|) increase in

  not_about_image:
    - (history of|hx of|h/o|risk of|risk for|screening for|treated for|treatment for)
    - (evaluate|evaluation|eval|assess|assessment|look|looking|check|sensitive|insensitive|sensitivity) for
    - (evaluation|detection|assessment) of
    - history (includes|including|significant for|notable for)
    - to (detect|identify|evaluate|assess)
    - (if|if there is|if there are|should there be)

  normal:
    - (normal|unremarkable|wnl|nonenlarged|non enlarged|borderline normal)
    - within (normal limits|normal range|the normal range|limits of normal)
    - (upper|top) (limit|) (of|) normal
  above_normal: # of any site, this says that its finding is there
    - (above|beyond|over|outside|outside of|out of|past|surpass|surpasses|surpassing|exceeds|exceeding|exceeded|in excess of) (the|) (upper|) (limit|range|bounds|) (of|) (the|) (normal|expected|usual)
    - (above|beyond|over|exceeds|exceeding) the upper limit
    - (more|greater|larger|bigger|wider|broader|higher) than (the|is|would be|) (upper limit of|) (normal|expected|usual|average|it should be)
    - (more than|greater than|over|exceeds|exceeding) (half|one half|50 %)
  property: # no finding where it is called normal: "normal in size and density"
    - (density|radiodensity)
  ratio: # sites that a number can follow
    - *ratio

  unanswered: # after a heading, these leave its finding unmentioned
    - (not|cannot be|unable to) (assessed|assess|evaluated|evaluate|examined|included|imaged|reported|commented on)
    - (see|as) (above|below|impression|findings|report)

  notice: # from here on, a sentence does not keep a report from being normal
    - (if|if there is|if there are|should there be|in case of|in the event of)
    - (lung cancer|cancer|lung nodule|nodule) (screening|screen|pathway|referral|risk|service|program|programme|clinic|guideline)
    - (screening|screening for|eligible|fit for|qualify|qualifies|smoking cessation|quit smoking|stop smoking)
    - (thank you|thanks|many thanks|regards|sincerely|do not hesitate|please contact|please call|any questions|with any questions|with questions|end of report)
    - (signed|dictated|transcribed|verified|approved|authorized|authenticated|finalized|validated|reported by|read by|interpreted by|electronically)
    - (voice recognition|speech recognition|dictation|medicolegal|medico legal|transcription|typographical|confidential|professional opinion|computer generated)
    - (i|we) (have|) (personally|) (reviewed|agree|attest|certify)
    - (correlate|correlation|correlated|clinical context)
    - (as|where|when) (clinically|) (indicated|appropriate|warranted|needed)
    - (this|these) (report|result)
    - (result|report|finding) (should|must) be (interpreted|correlated|read)
    - (your|referring) (doctor|physician|clinician|provider|gp|care team)
    - (with|to) your
    - (dr|doctor|radiologist|radiographer|technologist|md|mbbs|frcr|franzcr|gmc|hospital|clinic|department|medical center|medical centre|accession|mrn|dob)
    - ", (md|do|mbbs|frcr|franzcr|phd)"

  # The rest is grammar. Anatomy with no finding of its own keeps its descriptions to itself.
  other_site:
    - (lung|lung volume|lung field|chest|thorax|bone|bony structure|osseous structure|rib|spine|soft tissue|airway|abdomen|bowel|stomach)
    - (costophrenic|costodiaphragmatic|cardiophrenic|pleural space|pleural surface)
    - (heart|cardiac|mediastinal) (border|margin|apex|fat|rate|sound|surgery|enzyme|clip|line)
    - (cardiopulmonary|intrathoracic|pulmonary|radiograph)
    - (atrium|ventricle|thyroid|thymus|azygos|fat pad)
  link: # leads from what is seen to what it is
    - (consistent|compatible|in keeping) with
    - (c/w|likely|probable|probably|presumed|represent|representing|reflect|reflecting|indicate|indicating|indicative|favored|favoring|favor)
    - (associated with|related to)
    - (due|secondary|attributable) to
    - such as
    - (most|strongly|highly) (suggestive|suggest|suggesting)
  relation: # links that a noun can have: "no complication related to the line"
    - (associated with|related to)
  ends_negation:
    - (due|secondary|attributable) to
    - the (known|existing|preexisting|pre existing)
  location: # the anatomy after it only says where
    - (in|at|over|overlying|overlies|behind|near|along|around|within|beneath|above|below|through|into|adjacent to|obscuring|obscures)
  clause: # no cue reaches across one
    - (but|however|although|though|yet|except|apart from|aside from|other than|besides|despite|whereas|while|otherwise|because|there|.)
    - &showing (showing|showed|show|revealing|revealed|reveal|demonstrating|demonstrate)
    - (placement|insertion) of
  showing:
    - *showing
  attachment: # ends a cue that came before it
    - (with|w/|as well as|in addition to|in the setting of|causing|resulting in|only|which|now)
    - (after|following|status post|s/p|?|, just)
  pause: # the same, but only after a finding or one of the `nouns`
    - (–|post|since|subsequent to|upon|given|as)
  placement: # says that its subject is a device, if that is no finding or site that we know
    - (in situ|well positioned|well sited|malpositioned)
    - in (good|satisfactory|adequate|appropriate|correct|standard|expected|optimal) position
    - (terminates|terminating|ends|ending) (in|at|within|over) the (upper|mid|lower|distal|proximal|) (svc|superior vena cava|cavoatrial junction|right atrium|stomach)
  advice: # like the words under `advising` below
    - (prior to|work up for|due for|ahead of|in anticipation of|with a view to)
  presence: # says of a list's second item that it is a statement of its own
    - (present|noted|evident|persists|again|as before)
  verb:
    - (is|are|was|were|has|have|had|appears|remains|seen|noted|identified)
  state: # says of what comes before it that it is there
    - (persists|remains|unchanged|stable|increased|decreased|improved|worsened|larger|smaller|again|in place|in situ|terminates|ends)
    - (enlarged|widened|normal|unremarkable|clear)
  assertion: # after a comma or "and", ends a negated or hedged list
    - (mild|mildly|minimal|slight|slightly|small|tiny|trace|some|the|patchy)
    - (stable|unchanged|persistent|persisting|continued|improved|improving|decreased|known|old|healed|normal|likely|probable)
  weak_assertion: # the same, unless an "or" is still to come
    - (large|moderate|severe|marked|extensive|diffuse|multiple|new|residual|increased|increasing|worsening|enlarged|widened|chronic)
    - (left|right|bilateral|basal|basilar|bibasilar|bibasal|a|an)
    - (rul|rml|rll|lul|lll|lingular|retrocardiac)
  and: [and]
  or: [or, /, and/or, nor, versus, vs]
  comma: [","]
  colon: [":"]

# Phrases that mean nothing here, though a part of them would.
ignored:
  - (not|no longer) (well|clearly|definitely|) (seen|visualized|present|identified|evident|visible|appreciated|demonstrated|detected|apparent) (previously|before|on prior|on previous|on the prior|on the previous|in the prior|in the previous)
  - (not|) previously (noted|seen|visualized|present|identified)
  - (not only|if anything)
  - (fluid|air|gas) (filled|containing)
  - not (well|) (seen|visible|visualized|detectable|identified|evident) on (the|) lateral
  - not (previously|completely|fully|entirely|optimally|adequately) (seen|visualized|visible|demonstrated|evident|apparent|appreciated|shown|depicted)
  - (yet to|as yet|yet been|yet be)
  - (vein drains|veins draining)
  - (excluded from|partially excluded|partly excluded)
  - (limited|obscured|degraded) (by|due to|secondary to)
  - (free flowing|free layering)
  - icd (9|10|11|code|coding|cm|dx|diagnosis)
  - icd (:|–|) (c|i|j|r|s|t|z)
  - (code|coded|coding|diagnosis|billing) (under|as|per|in|:|–|) icd
  - port (ap|pa|cxr|chest|film|xr|x ray|radiograph|view|1 view|1 v|one view|single view|upright|supine|erect|semi|exam|study|technique)
  - (xr|cxr|ap|x ray|view|v|supine|upright|erect) (chest|) port
  - (x ray|xray|bronchial|eustachian|fallopian|test) tube
  - tube (voltage|current|potential|angle|angulation|distance|like|shaped)
  - lead (apron|shield|shielding|marker|letter|poisoning|gown|radiologist|radiographer|technologist|clinician|physician|consultant)
  - (12|twelve|clinical|team) lead
  - (portable|mobile|imaging|x ray|acquisition|dictation|recognition) device
  - (drain|drains) (into|to|via)
  - (picc|pacemaker|device) (nurse|team|service|clinic)
  - (in line|line with|along the line|first line|second line|base line|mid line)
  - (with|without|with and without|with or without) (iv|intravenous|) contrast
  - (no|absent|absence of|without) (visible|peripheral|) (lung|vascular) marking
  - tip (is|) not (well|clearly|) (seen|visualized|identified|visible)
  - (mass effect|tumor marker|lead to|gram negative|no doubt|case no)
  - (thoracic|chest|pleural|abdominal|peritoneal|oral) cavity
  - (bone|bony|mineral|breast) density
  - (pulmonary|) vascular engorgement (is|appears) (within|normal)

# Headings, such as `skipped_sections`, are in bical/data/headings.yaml. Your file can add to them.

# A word, and its short forms. A full stop after one of these ends a sentence only if what comes
# before it is complete. A short form that a phrase above uses as it is, such as vs, stays as it is.
abbreviations:
  evidence: [evid, ev, evd]
  obvious: [obv, obvs]
  significant: [sig, signif, signific]
  definite: [def, defin]
  possible: [poss, posib, psb]
  probable: [prob]
  suspected: [susp]
  suggestive: [sugg]
  consistent: [consist]
  questionable: [quest]
  negative: [neg]
  exclude: [excl]
  without: [wo]
  previous: [prev]
  increased: [incr]
  decreased: [decr]
  enlarged: [enl, enlgd]
  normal: [nl, nml, norm]
  moderate: [mod]
  minimal: [min]
  small: [sm, sml]
  large: [lg, lge]
  bilateral: [bilat, bil, bl]
  right: [rt]
  left: [lt]
  pleural: [pl, pleur, plr]
  pulmonary: [pulm, pul]
  vascular: [vasc]
  interstitial: [interst]
  mediastinal: [mediast]
  edema: [oed]
  effusion: [eff, effs, effus, effn]
  consolidation: [consol, consoln, consolid, consolidn]
  atelectasis: [atelect, atelec]
  opacity: [opac]
  infiltrate: [infilt, infil]
  cardiomegaly: [cardiomeg]
  pneumothorax: [pneumothx, pntx, pnx, pthx]
  fracture: [frx, fract, frac]
  nodule: [nod]
  catheter: [cath]
  approximately: [approx, appr, ca]
  apparent: [app, appar]
  radiographic: [rad, radiol, radiog]
  acute: [ac]
  chronic: [chr]
  focal: [foc]
  anterior: [ant]
  lateral: [lat]
  inferior: [inf]
  superior: [sup]
  including: [incl]
  especially: [esp]
  associated: [assoc]
  differential: [diff]
  versus: [vs]
  figure: [fig]
  doctor: [dr]
  patient: [pt]
  example: [eg]
  namely: [ie, viz]
  compare: [cf]

# Lists of single words.
grammar:
  # Where a line break ends a sentence
  unfinished: # no sentence ends with one of these
    - (a|an|and|any|as|at|by|for|from|in|into|no|nor|not|of|on|or|than|that|the|to|versus|vs|with|within|without|is|are|be|been|has|have|may|cannot)
    - (,|:|/|–|±)
  modifiers: # nor with one of these, unless a finding comes before it
    - (left|right|focal|acute|pleural|pulmonary|large|small|obvious|definite|significant|new|displaced|upper|lower|middle)
  continuing: # no sentence starts with one of these
    - (and|or|nor|of|to|than|is|are|was|were|has|have|be|been|with|without|in|at|on|within|which|that|but|versus|vs|as|for|from|by|cannot|may|could|suggesting|suggestive|concerning|consistent|representing)
    - (,|/|:|±)
  opening: # these usually start one
    - (the|there|no|this|these|it|heart|lungs)
  nouns: # these can end one, though they are no finding
    - (process|disease|abnormality|pathology|finding|change|injury|complication|anomaly|failure|shift|clear|intact|prior|comparison|available|study|film|rotation|rotated)

  # Which section a sentence belongs to
  title: # the name of an examination has only these
    - (chest|thorax|cxr|xr|cr|dx|x|ray|xray|radiograph|film|port|portable|mobile|ap|pa|lateral|frontal|view|v|vw|single|one|two|erect|upright|supine|semi|exam|examination|study|procedure|technique|stat|and)
  history: # a sentence with one of these goes on with a history
    - (history|hx|known|presents|presented|presenting|admitted|complains|complaining|ago|last|yesterday|treated|treatment|diagnosed|please|evaluate|eval|assess|follow|followup)
    - (year|yo|man|woman|male|female|smoker|cough|fever|febrile|pain|dyspnea|sob|breath|breathless|hemoptysis|wheeze|crackles|hypoxia|sepsis|fall|fell|trauma|weight)
  history_hints: # and so does one with one of these, unless it describes a finding at length
    - (recent|recently|previous|prior|past|post|rule|exclude|query|suspected|possible|?)
  observing: # with one of these, it describes the image
    - (there|is|are|seen|noted|identified|demonstrated|demonstrates|shows|reveals|present|visible|evident|appears|projects|projecting|terminates|tip|lies|persists|remains|unchanged|stable|zone)
  quoting: # an addendum that names a finding with one of these refers to the report
    - (described|reported|mentioned|original|originally|initial|initially|previously|earlier|called|stated|dictated|questioned|suspected|apparent)
  additional: # "no other fracture" takes nothing back
    - (other|additional|further|new|second|large|larger|tension|displaced)
  sides: [left, right, l, r]

  # Checklists
  question: [is, are, any, was, were, does, do, has, have]
  "yes": [y, "yes", yep, present, positive, pos, "true", "1"]
  "no": [n, "no", nope, none, nil, negative, absent, nad, "false", "0"]
  maybe: [maybe, possible, possibly, equivocal, uncertain, unsure, indeterminate, questionable, suspected]
  seen:
    - (seen|identified|visible|visualized|evident|present|noted|detected|demonstrated|apparent|appreciated|found|observed|described|persists|remains)

  # Structured reports
  topical: # besides findings and anatomy, a heading may have these
    - (line|support|supporting|life|medical|monitoring|implanted|indwelling|hardware|apparatus|equipment|other|pleural|pulmonary|lung|airspace|focal|size|space|presence|of)
  device_headings: # a line of only these is a heading, even with no colon
    - (line|tube|device|catheter|drain|support|life|medical|hardware|apparatus|and|/|,)
  before_answer: [there, is, are, left, right, l, r, the, "on", side]

  # "No left effusion, small on the right"
  other_side: [left, right, l, r, contralateral, other, opposite, one]
  both_sides: [bilateral, bilaterally, both, bibasal, bibasilar]
  item_starts: [",", –, and, but, though, although, while, whilst, whereas, however, with, yet]
  degrees: # each says, by itself, whether the finding is there
    - (small|tiny|trace|minimal|mild|slight|little|some|moderate|large|massive|marked|severe|extensive|residual|persistent|new|there|one)
    - (yes|y|none|nil|n|present|bigger|grown|worse|better|persist|persisting|plenty|more|less|continues|positive|multiple|recurred|reaccumulated|developed|appeared|progressed|same|different|similar|persistence|remaining|retained|stays|still|two|three|several|few|mm|cm|⊕|⊖)
  beside_side: # besides those, cues, anatomy after a preposition, and numbers, such an item has only these
    - (left|right|l|r|contralateral|other|opposite|side|sided|on|that|it|to|of|be|been|does|amount|collection|volume|size|sized|position|upper|lower|cannot|measures|measuring|apical|basal|very|much|slightly|visible|evident|:|–|whilst)

  # "Normal in size and density"
  properties:
    - (size|shape|position|contour|outline|configuration|caliber|calibre|width|height|volume|alignment|texture|architecture|appearance|pattern|distribution|morphology|orientation|course)
    - (density|radiodensity|attenuation|translucency|transradiancy|mineralization|trabeculation|aeration|expansion|inflation|radiographic|bone|bony|hilar|lung|overall)

  # "A normal radiograph does not exclude cancer"
  tests: [radiograph, radiography, ray, xray, cxr, film, imaging, study, exam, examination, result, report, test, appearance, finding]
  in_boilerplate: # such a remark has one of these
    - (not|cannot|can't|doesn't|don't|may|can|might|miss|misses|missed|overlooked|occult|sensitivity|sensitive|insensitive|limited|limitation|poor|inadequate|unreliable|substitute|disclaimer|smoking|patient|should|managed|followed)

  # What a normal report is made of. Any other word must be denied, or the report is not normal.
  healthy:
    - (normal|normally|unremarkable|wnl|clear|intact|sharp|midline|central|centrally|centered|centred|symmetric|symmetrical|symmetrically|equal|equally|smooth|preserved|maintained|patent)
    - (negative|nad|nsa|napd|nacpd|naf|healthy|satisfactory|appropriate|expanded|inflated|aerated|defined|delineated|outlined|free|uniform|physiological|periphery|concave|dry)
  anatomy:
    - (lung|pulmonary|parenchyma|parenchymal|lobe|lingula|zone|field|apex|apices|base|hemithorax|hemithoraces|airway|trachea|tracheal|carina|bronchi|bronchus|bronchial|fissure|marking|interstitium|bronchovascular)
    - (pleura|pleurae|pleural|costophrenic|cardiophrenic|cp|cpa|angle|sulcus|sulci|sinus|sinuses|recess|recesses|diaphragm|diaphragmatic|hemidiaphragm|dome|cupola|subdiaphragmatic|retrosternal|retrocardiac|paratracheal|paraspinal|stripe)
    - (heart|cardiac|cardio|cardiovascular|cardiothymic|thymic|mediastinum|mediastinal|cardiomediastinal|hilum|hila|hilar|hili|hilus|aorta|aortic|arch|knob|knuckle|artery|vein|vessel|vascular|vasculature|vascularity)
    - (bone|bony|osseous|osseus|skeleton|skeletal|musculoskeletal|rib|cage|ribcage|clavicle|scapula|scapulae|sternum|shoulder|girdle|joint|spine|spinal|vertebra|vertebrae|vertebral|disc|disk)
    - (tissue|wall|breast|neck|axilla|axillae|abdomen|abdominal|stomach|gastric|bowel|liver|esophagus)
  vague: # as with anatomy, their clause must say that they are normal
    - (structure|silhouette|border|margin|surface|portion|part|element|evidence|sign|acute|active|significant|obvious|definite|cm|mm)
  after_anatomy: [shadow, area, region, body, cavity] # "hilar shadows", but not "a shadow"
  neutral:
    - (.|,|:|/|–|%|<|⊖|☐|a|an|the|this|these|that|both|all|any|each|either|other|rest|remainder|remaining|and|or|but|also|as|otherwise|there|it|its|their|which|with|of|in|on|at|to|for|from|by|within|under|below|beneath|throughout|including)
    - (is|are|was|were|be|been|has|have|appear|appearing|look|looking|seem|remain|lies|well|good|adequate|adequately|fully|grossly|essentially|overall|entirely|completely|specifically|radiographically|radiologically|bilateral|bilaterally|again|now|today|still)
    - (upper|mid|middle|lower|anterior|posterior|superior|main|major|central|peripheral|great|soft|thoracic|dorsal|intrathoracic|extrathoracic|surrounding|overlying|regional|imaged|included|placed|positioned|located|distributed|sized|side|shaped)
    - (contain|extend|space|focal|airspace|level|made|penetrated|non|dedicated|follow|up|required|needed|necessary|situs|bubble|sided|convex|neither|nor)
    - (january|february|march|july|september|october|november|december|year|month|week|day|ago)
    - (limit|range|ratio|measures|measuring|regard|respect|age|patient|stated|expected|stable|unchanged|none|nil)
    - (impression|conclusion|opinion|summary|comment|remark|recommendation|final|radiological|radiology|image|projection|posteroanterior|anteroposterior|inspiration|inspiratory|exposure|penetration|quality|technically|digital|standard|routine|standing|sitting)
    - (obtained|performed|taken|acquired|submitted|provided|reviewed|evaluated|available|consists|compared|comparison|prior|previous|previously|earlier|dated|since|interval|suggest|indicate|longer|s|xxxx)
    - (evaluation|assessment|decubitus|preoperative|three|perihilar|cervical|lumbar|thoracolumbar|engorgement)
  faults: # what it is normal to deny
    - (abnormality|abnormal|anomaly|disease|process|processes|pathology|pathological|finding|change|injury|lesion|problem|concern|complication|remarkable|acute)
    - (displaced|displacement|shift|dilated|tortuous|unfolded|obscured|thickened|distended|rotated|rotation|hyperexpanded|destruction|air|gas|fluid)
  comparing: # even denied, these say that something was wrong before
    - (new|worse|worsening|worsened|progression|improvement|improved|deterioration|reexpansion)
  notice_headings: # before a colon, one of these starts a `notice`
    - (comparison|comparisons|technique|exam|examination|procedure|protocol|views|projection|name|patient|id|age|sex|gender|date|time|birth|physician|provider|referrer|location|ward|workstation|dose|status)
  alerting: # with one of these, a sentence is no mere `notice`
    - (discussed|informed|notified|called|phoned|telephoned|communicated|conveyed|told|alerted|aware|urgent|urgently|critical|emergency|immediately|left|right)

  # "Has not yet resolved", "should be removed", "partly drained"
  unsettled:
    - (not|no|never|hardly|scarcely|unable|difficult|hard|impossible|doesn't|don't|without|cannot|can't|couldn't|isn't|hasn't|haven't|to|should|must|need|require|yet|until|unless|whether|being|await|awaiting|pending|before|ensure|document|confirm|recommend|consider|advise|suggest|planned|for)
  unable: # "cannot exclude" is a doubt, while "a scan to exclude" only gives a reason
    - (not|never|cannot|can't|couldn't|doesn't|don't|hardly|unable|difficult|hard|impossible|need|have|has|must|should|important|necessary|prudent)
  partly:
    - (partial|partially|partly|part|nearly|near|almost|largely|mostly|incomplete|incompletely|substantially|somewhat|slightly|slight|some|minimal|minimally|mild|little|further)
  fillers: # words that may stand between those and what they qualify
    - (a|an|be|been|is|are|was|has|have|of|in|only|yet|as|now|also|quite|complete|total|full|interval|significant|obvious|definite|evidence|sign|any|not|should|would|may|might|could|can|will|must|to|being|need)

  # "No kinking of the catheter" denies the kinking, and "no evidence of the nodule" the nodule.
  determiners: [the, this, these, that, his, her, their, patient, known, existing]
  prepositions: [of, in, within, from, to, around, about, at, along, on, by, inside, surrounding, involving, regarding, across, through]
  evidence: # to deny one of these is to deny the finding
    - (evidence|sign|finding|feature|suggestion|indication|trace|remnant|residual|residue|residuum|presence|visualization|demonstration|appearance|impression|correlate|proof|confirmation)
    - (recurrence|reaccumulation|accumulation|return|reappearance|persistence|development|redemonstration|area|focus|foci|any|one|either|typical|characteristic|suggestive|diagnostic|view)
  changes: # to deny one of these says that the findings after it are as they were
    - (change|alteration|difference|variation|increase|decrease|reduction|diminution|improvement|worsening|deterioration|progression|progress|regression|evolution|enlargement|growth|expansion|extension|shrinkage)
    - (clearing|clearance|resolution|resorption|response|decline|rise)
  attributes: # these belong to a finding that is there
    - (displacement|angulation|healing|callus|union|nonunion|comminution|kink|kinking|coiling|migration|malposition|malpositioning|dislodgement|discontinuity|breakage|disruption|malfunction|movement|repositioning|complication)
    - (tension|shift|loculation|septation|layering|cavitation|calcification|necrosis|spiculation|growth|progression|enlargement|tip|cause|etiology|significance|age|nature|chronicity|acuity|size|position)

  not_devices: # what else can be "in situ"
    - (clip|staple|suture|sternotomy|sternal|implant|prosthesis|prostheses|arthroplasty|graft|marker|ecg|ekg|piercing|jewellery|patient|fragment|bullet|joint|head)

  # Devices that are not yet there
  advising: # before the device
    - (recommend|recommending|recommendation|recommended|advise|advised|advice|suggest|consider|consideration|need|needing|require|requiring|warrant|warranting|merit|necessitate|necessitating|benefit|amenable)
    - (plan|planned|planning|proposed|scheduled|await|awaiting|pending|candidate|candidacy|referred|referral|refer|workup|listed|booked|before|pre|preop|preoperative|anticipated|upcoming|intended|future|declined|refused|indication|request|requested|prepare|preparation|insert|undergo)
  advised: # after it
    - (recommended|advised|advisable|suggested|considered|needed|required|necessary|indicated|warranted|planned|scheduled|proposed|awaited|pending|contemplated|requested|anticipated|declined|deferred|helpful|beneficial|appropriate|candidate|workup|tomorrow)
  modals: # after it, and before one of the `procedures`
    - (should|must|will|could|might|to)
  procedures: # between the two
    - (insertion|inserting|insert|inserted|placement|placing|place|placed|implantation|implant|drainage|decompression|thoracostomy|surgery|procedure|therapy|treatment|management|intervention|tube|catheter|drain|line|for|from|with|to|urgent|emergent|immediate|prompt)
  adjustments: # advice with one of these is about a device that is there
    - (advance|advanced|advancing|advancement|withdraw|withdrawn|withdrawal|withdrawing|retract|retracted|retraction|retracting|reposition|repositioned|repositioning|pull|pulled|pulling|adjust|adjusted|adjustment|resite|resited|resiting)
    - (remove|removed|removal|removing|exchange|exchanged|revision|further|deeper|tip|terminates|situ|malposition|malpositioned|flush|use|check)

  # A word that is not in this file is corrected to one of these, if it is a slip or two away.
  often_misspelt:
    - (cardiomegaly|pneumothorax|pneumothoraces|hydropneumothorax|hemothorax|pneumonia|bronchopneumonia|effusion|pleural|atelectasis|atelectatic)
    - (consolidation|consolidative|opacity|opacification|infiltrate|infiltration|edema|nodule|metastases|metastasis|fracture|collapse|congestion|thickening|emphysema|granuloma)
    - (pacemaker|defibrillator|catheter|tracheostomy|endotracheal|nasogastric|enlarged|enlargement|mediastinum|mediastinal|cardiomediastinal|silhouette|pulmonary|interstitial|cardiothoracic)
    - (without|evidence|possible|suspicious|unremarkable|fractured|resolved|excluded)
  spelt_correctly: # real words that are that close to one
    - (convention|concession|contention|convection|resolve|revolved|exuded|featured|fusion|pneumoniae|enema|module|noodle|nodal|node|consolation|connection|conception|confession|congestive|hemithorax|hemithoraces|fraction|facture|infusion|affusion|effusive|neural|pacer|peacemaker|possibly|evident|evidenced|enlarge|engorgement|engagement|pneumonitis|pneumatic|metastatic|metaphysis|mediastinitis|inflation|thickened|thinning|opacify)
