# The words that the `rules` labeler knows.
#
# To add your own, write a file of this shape that holds only the additions, and pass it with
# `--set labeler.vocabulary=FILE`.
#
# How a phrase is matched
#   - Whole words, in any case. Hyphens count as spaces.
#   - Plurals in -s and -ies, and British spellings (oedema, tumour, visualised), need no entry.
#   - (a|b) is a choice. An empty choice makes it optional: (left|) base, atelecta(sis|tic).
#   - Where phrases overlap, the one that starts first wins, then the longest. So "pericardial
#     effusion" is never read as "effusion", nor "no change" as "no".
#   - A full stop stands for the end of the sentence.
#
# What a finding can list
#   named_by          phrases that mean it
#   loosely_named_by  phrases that mean it, unless one of `unless_near` is within five words
#   hinted_by         phrases that make it uncertain, with the same exception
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
      - (cardiomegaly|cardiomegalia|cardiac hypertrophy)
      - (large|big|huge|boot shaped) (heart|cardiac silhouette|cardiac shadow)
    hinted_by:
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf)
      - (ventricular|atrial|biventricular|biatrial|chamber) (enlargement|dilatation|dilation)
      - (enlarged|dilated) (left|right) (atrium|ventricle)
    sites:
      - (heart|cardiac|cardiopericardial|cardio pericardial) (size|silhouette|shadow|contour|outline|diameter|)
      - (cardiothoracic|cardio thoracic) (ratio|index)
      - (ctr|size of the heart)
    described_as:
      - (enlarged|enlargement|enlargement in|enlarging|increased|increase in|prominent|prominence|dilated|dilatation|widened|globular)
      - borderline (enlarged|enlargement)
      - (is|remains|appears|mildly|slightly|moderately|borderline) large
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

  Lung Opacity:
    named_by:
      - (opacity|opacification|opacified|infiltrate|infiltration|infiltrative|haziness|haze|shadowing|reticulation|exudation)
      - (airspace|air space|alveolar|interstitial|parenchymal|interstitial lung) (disease|process|abnormality|pattern|filling|thickening|density|shadow)
      - (airspace|air space|alveolar|interstitial) change
      - (patchy|hazy|streaky|linear|confluent|fluffy|diffuse|bandlike|band like|ill defined|lobe|basilar|bibasilar|pulmonary) (density|shadow)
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
    sites:
      - (interstitial|lung|bronchovascular|pulmonary) marking
      - (interstitium|interstitial)
    described_as:
      - (increased|increase in|prominent|prominence|coarse|coarsened|coarsening|accentuated|thickened|irregular|reticular)

  Edema:
    named_by:
      - (pulmonary|interstitial|alveolar|lung) edema
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf|lvf|left ventricular failure|congestive failure|cardiac decompensation)
    loosely_named_by:
      - edema
    # Congestion is the stage before edema, and reports often say "congestion without edema".
    hinted_by:
      - (pulmonary|) (vascular|venous|) (congestion|engorgement|redistribution)
      - (congestive change|cephalization|upper lobe diversion|upper lobe blood diversion|kerley)
      - (fluid|volume) overload
      - (pulmonary|) venous hypertension
      - (congested|engorged)
    unless_near:
      - (soft tissue|subcutaneous|chest wall|leg|limb|extremity|pedal|ankle|peripheral|pitting|laryngeal|cerebral|facial|marrow|nasal|pharyngeal)

  Consolidation:
    named_by:
      - consolidat(ion|ive|ed|ing|ory)
    hinted_by:
      - air bronchogram

  Pneumonia:
    named_by:
      - (pneumonia|bronchopneumonia|pneumonic|pna|lrti)
    loosely_named_by:
      - (infection|infectious|infective|superinfection)
    hinted_by:
      - pneumonitis
    unless_near:
      - (granulomatous|tuberculous|tuberculosis|prior|previous|old|remote|past|healed|sequela|sequelae)
      - (urinary|wound|hiv|upper respiratory|bloodstream|skin)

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
      - (ptx|pneumothroax|pleural air|pleural gas)
      - (air|gas) in the (left|right|) pleural (space|cavity)

  Pleural Effusion:
    named_by:
      - pleural (effusion|fluid|collection)
      - pleural (and|or|/) pericardial effusion
      - (hydro|hemo|chylo|hydropneumo|hemopneumo|pyopneumo)thora(x|ces)
      - (empyema|subpulmonic fluid|fissural fluid)
      - fluid (in|within|along|tracking along|tracking into) the (left|right|) (minor|major|horizontal|oblique|) (fissure|pleural space|pleural cavity)
    loosely_named_by:
      - effusion
    unless_near:
      - (pericardial|joint|shoulder|knee)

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

  Support Devices:
    named_by:
      - (tube|tubing|catheter|cath|cannula|cannulae|drain|pigtail|sheath|introducer|electrode|device|shunt tubing)
      - (ett|ngt|ogt|picc|cvc|cvl|uvc|uac|icd|aicd|ppm|crt d|iabp|lvad|ecmo|impella|vp shunt|ventriculoperitoneal shunt)
      - (pacemaker|pace maker|pacer|defibrillator|stimulator|neurostimulator|loop recorder|pulse generator|balloon pump)
      - (tracheostomy|trach|intubated|intubation|dobhoff|dobbhoff|swan ganz|hickman|permacath|portacath|mediport|port)
      - (central|venous|arterial|picc|pic|jugular|ij|subclavian|dialysis|umbilical|femoral|support|cvp|lumen|long) line
      - (ng|og|et) tip
      - lines (and|/|,) (tube|device|drain)
      - (pacing|atrial|ventricular|epicardial|sinus|transvenous) (lead|wire)
      - (prosthetic|mechanical|artificial|bioprosthetic|replaced) (aortic|mitral|tricuspid|pulmonic|pulmonary|heart|cardiac|) valve
      - (valve|valvular) (prosthesis|prostheses|replacement|repair|surgery)
      - (annuloplasty|tavr|tavi|mitraclip)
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

  # These have no column, but a report that has one is not No Finding. As in CheXpert's labels,
  # a tortuous or ectatic aorta, spondylosis and hyperexpanded lungs are not enough.
  Other Abnormality:
    named_by:
      # Lungs and airways
      - (emphysema|emphysematous|copd|bulla|bullae|bullous|bleb|air trapping|pneumatocele|cyst|cystic)
      - hyper(inflated|inflation)
      - (obstructive|chronic) (lung|pulmonary|airway) (disease|change)
      - (fibrosis|fibrotic|fibronodular|honeycombing|ild|sarcoid|sarcoidosis|silicosis|asbestosis|pneumoconiosis)
      - (granuloma|granulomata|granulomatous|tuberculosis|tuberculous|tb|histoplasmosis)
      - calcified (lung|pulmonary|) nodule # a healed granuloma
      - (bronchiectasis|bronchiectatic|bronchitis|bronchiolitis|cuffing|thickening|cavity|cavitation|cavitary|abscess)
      - (ards|respiratory distress syndrome|aspiration|contusion|hemorrhage|infarct|embolism|volume loss)
      - (lesion|density|cancer|lymphoma|blunting|blunted|air fluid level)
      # Mediastinum and vessels
      - (pericardial|joint) (effusion|fluid)
      - (pneumomediastinum|pneumopericardium|adenopathy|lymphadenopathy|goiter|goitre|dextrocardia|situs inversus)
      - (mediastinal|tracheal) (shift|deviation)
      - (shift|deviation) of the (mediastinum|mediastinal|heart)
      - (atherosclerosis|atherosclerotic|atheroma|atheromatous|calcified|calcific|calcification|aneurysm|aneurysmal|dissection)
      - pulmonary (arterial|artery|) hypertension
      # Diaphragm and below
      - (hernia|herniation|herniated|eventration|pneumoperitoneum|foreign body)
      - (free|subdiaphragmatic|intraperitoneal|subcutaneous) (air|gas)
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
      - (enlarged|enlargement|prominent|prominence|dilated|dilatation|widened|increased|indistinct)

# Words that say whether a finding is there. Those that end in _after follow it; the others that
# act on a finding come before it.
cues:
  negation:
    - (no|not|without|w/o|nor|neither|never|nil|absent|absence of|lack of|denies|denied)
    - (negative|neg) for
    - (free|clear|devoid) of
    - (isn't|aren't|doesn't|don't|didn't|wasn't|rather than|instead of|ruled out|ruling out)
    - not (associated|accompanied|consistent|compatible) (with|by)
    - (failed|fails) to (show|reveal|demonstrate)
    - (not|no longer) (show|reveal|demonstrate)
  resolution:
    - (resolved|cleared)
    - (resolution|clearance|disappearance|resorption|resection|evacuation) of
    - (complete|total) (clearing|regression|drainage) of
  negation_after:
    - (resolved|cleared|disappeared|absent|gone|resected|ruled out)
    - (not|no longer|isn't|aren't) (be|been|) (well|clearly|definitely|definitively|convincingly|currently|readily|) (seen|visualized|identified|present|evident|appreciated|appreciable|visible|demonstrated|detected|apparent|noted|observed|found|suspected)
    - (is|are|was|were|been) excluded
    - (:|) (none|no|nil|negative|not) .
    - ": (none|n/a|no evidence .)"
    - ": there (is|are) none"

  # "Likely", "probable" and "consistent with" are under `link`: they leave a finding positive.
  hedge:
    - (may|might|could|maybe|perhaps|possible|possibly|possibility|potential|potentially|conceivably|equivocal|whether|either|?)
    - (question|questioned|questionable|questionably|query|suspect|suspected|doubt|doubtful|unlikely|less likely|alternatively)
    - (versus|vs)
    - (differential|ddx|consideration|consider)
    - differential (diagnosis|diagnoses|consideration|) (is|are)
    - (cannot|can not|can't|could not|not|unable to|difficult to|hard to|impossible to|not possible to) (completely|entirely|definitely|fully|) (exclude|rule out)
    - (rule out|r/o)
    - correlat(e|ion) (clinically|) (for|as to)
    - can be seen (in|with)
    - (possible|possibility|suspect) that there (is|are)
  interpretation: # a hedge, except in "no opacity to suggest pneumonia"
    - (suggest|suggesting|suggestive|suggestion|suspicious for|suspicious of|suspicion|concerning for|concern for|concern of|worrisome)
  hedge_after:
    - (cannot|can not|can't|could not|not) (be|been|) (completely|entirely|definitely|definitively|fully|totally|) (be|) (excluded|ruled out)
    - (difficult|hard|impossible) to (completely|entirely|) (exclude|rule out) .
    - (is|are|be|remains|seems) (also|) (possible|suspected|questioned|suggested|considered|unlikely|less likely|equivocal|questionable|doubtful)
    - (is|are|be|remains) (also|) (a|another) (possibility|consideration|concern)
    - (may|might|could) (also|) (be present|coexist|have this appearance|have a similar appearance|appear similar)
    - (should|must|needs to) be (excluded|ruled out)
    - (is|are|be|remains) in the differential
    - (suspected|unlikely|less likely|possible|?) .

  # These deny only support devices.
  removal:
    - (removed|removal of|explantation of|discontinuation of)
  removal_after:
    - (removed|removal|discontinued|explanted|taken out|pulled out|no longer in place|no longer in situ)

  # The finding is still there.
  no_change:
    - (no|not|without) (significant|significantly|substantial|substantially|appreciable|appreciably|relevant|definite|major|much|gross|marked|) (interval|) (change|changed|increase|decrease|improvement|improved|worsening of|worsening in|progression|reduction|difference)
    - no (significant|) (interval|) increase in

  not_about_image:
    - (history of|hx of|h/o|risk of|risk for|screening for|treated for|treatment for)
    - (evaluate|evaluation|eval|assess|assessment|look|looking|check|sensitive|insensitive|sensitivity) for
    - (evaluation|detection|assessment) of
    - to (exclude|rule out|detect|identify|evaluate|assess)
    - (if|if there is|if there are|should there be)

  normal:
    - (normal|unremarkable|wnl|nonenlarged|non enlarged|borderline normal)
    - within (normal limits|normal range|the normal range|limits of normal)
    - (upper|top) (limit|) (of|) normal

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
    - (most|strongly|highly) (suggestive|suggest|suggesting)
  ends_negation:
    - (due|secondary|attributable) to
    - the (known|existing|preexisting|pre existing)
  location: # the anatomy after it only says where
    - (in|at|over|overlying|overlies|behind|near|along|around|within|beneath|above|below|through|into|adjacent to|obscuring|obscures)
  clause: # no cue reaches across one
    - (but|however|although|though|yet|except|apart from|aside from|other than|besides|despite|whereas|while|otherwise|because|there|.)
    - (showing|showed|show|revealing|revealed|reveal|demonstrating|demonstrate)
    - (placement|insertion) of
  attachment: # ends a cue that came before it
    - (with|w/|as well as|in addition to|in the setting of|causing|resulting in|only|which|now)
    - (after|following|status post|s/p)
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
  and: [and]
  or: [or, /, and/or, nor, versus, vs]
  comma: [","]
  colon: [":"]

# Phrases that mean nothing here, though a part of them would.
ignored:
  - (not|no longer) (well|clearly|definitely|) (seen|visualized|present|identified|evident|visible|appreciated|demonstrated) (previously|before|on prior|on previous|on the prior|on the previous|in the prior|in the previous)
  - (not|) previously (noted|seen|visualized|present|identified)
  - not (only|well seen on the lateral|seen on the lateral|well seen on lateral|seen on lateral)
  - (not|nearly|almost|partially|partly|largely|mostly|incompletely|near|substantially) (yet|been|) (completely|fully|entirely|) (resolved|cleared)
  - (partial|near|incomplete|near complete|nearly complete|almost complete|near total|no|without|without complete|ensure|document|confirm|until) (resolution|clearance) (of|)
  - (should|can|could|to|must|not) (be|been) (removed|pulled out)
  - (with|without|with and without|with or without) (iv|intravenous|) contrast
  - (no|absent|absence of|without) (visible|peripheral|) (lung|vascular) marking
  - tip (is|) not (well|clearly|) (seen|visualized|identified|visible)
  - (mass effect|tumor marker|lead to|gram negative|no doubt|case no)
  - (thoracic|chest|pleural|abdominal|peritoneal|oral) cavity
  - (bone|bony|mineral|breast) density
  - (pulmonary|) vascular engorgement (is|appears) (within|normal)

# Sections that give the reason for a study, not what it shows, and those that end them.
skipped_sections:
  - (clinical|patient|past medical|medical|relevant|) (history|hx|indication)
  - clinical (information|details|data|question|diagnosis|notes|statement)
  - reason for (the|this|) (exam|examination|study|request)
  - (reason|admitting diagnosis|underlying medical condition|chief complaint|notification)
read_sections:
  - (findings|impression|conclusion|report|opinion|interpretation|summary|result|comment|addendum|wet read|comparison|technique)
  - findings (and|/) impression
  - (chest|lungs|pleura|heart|mediastinum|bones|frontal|pa and lateral|portable chest|chest radiograph|one view|two views)
