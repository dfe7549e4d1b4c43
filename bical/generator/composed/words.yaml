# The words that a composed draft may hold.
#
# A sentence of a bought report is reused only if every word of it is listed here, or is part of the
# name of the finding that it states. That keeps out names, dates, numbers, sides and comparisons,
# without having to recognise them. Each list is one string of lower-case words.

# What a normal sentence can be about, in the order of a report. `anatomy` is called normal, and
# `abnormalities` are denied.
subjects:
  devices:
    abnormalities: device devices tube tubes catheter catheters pacemaker hardware
  heart:
    anatomy: heart cardiac cardio cardiomediastinal cardiomediastinum cardiothoracic
    abnormalities: cardiomegaly
  mediastinum:
    anatomy: mediastinum mediastinal cardiomediastinal cardiomediastinum aorta aortic trachea
    abnormalities: adenopathy lymphadenopathy hernia hiatal hiatus pneumomediastinum
  hila:
    anatomy: hila hilar hilum
  vessels:
    anatomy: vasculature vascularity vascular vessels
    abnormalities: edema oedema congestion engorgement
  lungs:
    anatomy: lung lungs parenchyma
    abnormalities: >-
      emphysema hyperinflation hyperexpansion copd fibrosis scarring bronchiectasis tuberculosis
  airspaces:
    abnormalities: >-
      consolidation consolidations opacity opacities opacification infiltrate infiltrates
      infiltration airspace air alveolar interstitial pneumonia infection atelectasis collapse
  nodules:
    abnormalities: nodule nodules nodular mass masses lesion lesions granuloma granulomas
  pleura:
    anatomy: pleura pleurae spaces surfaces
    abnormalities: thickening plaque plaques
  effusion:
    anatomy: costophrenic
    abnormalities: effusion effusions fluid
  pneumothorax:
    abnormalities: pneumothorax pneumothoraces
  diaphragm:
    anatomy: diaphragm diaphragms hemidiaphragms
    abnormalities: pneumoperitoneum
  bones:
    anatomy: bone bones bony osseous skeletal skeleton rib ribs spine
    abnormalities: >-
      fracture fractures scoliosis spondylosis degenerative osteopenia kyphosis deformity
  soft tissues:
    anatomy: tissue tissues

# The built-in findings. A site's own finding takes the entry whose `terms` hold a word of its name.
#   terms        its own words; a sentence that states it holds one
#   with         further words that such a sentence may hold
#   contradicts  the subjects that a draft no longer calls normal; the sentence goes with the first
#   phrase       what it is called where no bought sentence can be used
#   sentence     how it is then stated, if not as "There is" and the phrase
#   kinds        the findings that are kinds or signs of it, so that to deny it is to deny them
#   sides        false if it is never on the left or on the right
#   incidental   true if reports do not deny it by name, but only as in "The lungs are clear"
findings:
  Enlarged Cardiomediastinum:
    terms: widened widening
    with: mediastinum mediastinal cardiomediastinal silhouette contour enlarged
    contradicts: [mediastinum, heart]
    phrase: widened mediastinum
    sentence: The mediastinum is widened.
    sides: false
  Cardiomegaly:
    terms: cardiomegaly enlarged enlargement
    with: heart cardiac silhouette size in
    contradicts: [heart]
    phrase: cardiomegaly
    sides: false
  Lung Lesion:
    terms: nodule lesion
    with: lung pulmonary
    contradicts: [nodules, lungs, airspaces]
    phrase: pulmonary nodule
    kinds: [Granuloma]
  Lung Opacity:
    terms: opacity opacification
    with: lung pulmonary
    contradicts: [airspaces, lungs, nodules]
    phrase: lung opacity
    kinds: [Lung Lesion, Edema, Consolidation, Pneumonia, Atelectasis, Scarring]
  Edema:
    terms: edema oedema
    with: pulmonary
    contradicts: [vessels, lungs, airspaces]
    phrase: pulmonary edema
  Consolidation:
    terms: consolidation
    with: lung pulmonary airspace
    contradicts: [airspaces, lungs]
    phrase: consolidation
  Pneumonia:
    terms: pneumonia
    with: findings appearance consistent compatible with
    contradicts: [airspaces, lungs]
    phrase: pneumonia
    sentence: The appearance is consistent with pneumonia.
    kinds: [Consolidation]
  Atelectasis:
    terms: atelectasis atelectatic
    with: change
    contradicts: [airspaces, lungs]
    phrase: atelectasis
  Pneumothorax:
    terms: pneumothorax
    contradicts: [pneumothorax, pleura, lungs]
    phrase: pneumothorax
  Pleural Effusion:
    terms: effusion fluid
    with: pleural
    contradicts: [effusion, pleura, lungs]
    phrase: pleural effusion
  Pleural Other:
    terms: thickening
    with: pleural
    contradicts: [pleura, effusion]
    phrase: pleural thickening
  Fracture:
    terms: fracture
    contradicts: [bones]
    phrase: fracture
  # The kind of device is never predicted, so none is named.
  Support Devices:
    terms: device
    with: support medical in place
    contradicts: [devices]
    phrase: support device
    sentence: A support device is present.

  # The wider list
  Emphysema:
    terms: emphysema emphysematous copd
    with: pulmonary change
    contradicts: [lungs]
    phrase: emphysema
    sides: false
  Hyperinflation:
    terms: hyperinflation hyperinflated hyperexpansion hyperexpanded
    with: lung lungs
    contradicts: [lungs]
    phrase: hyperinflation
    incidental: true
    sides: false
  Low Lung Volumes:
    terms: volumes hypoinflation
    with: low lung
    contradicts: [lungs]
    phrase: low lung volumes
    incidental: true
    sentence: The lung volumes are low.
    sides: false
  Scarring:
    terms: scarring fibrosis
    with: lung pulmonary
    contradicts: [lungs, airspaces]
    phrase: pulmonary scarring
    incidental: true
  Granuloma:
    terms: granuloma
    contradicts: [nodules, lungs]
    phrase: granuloma
    incidental: true
  Tortuous Aorta:
    terms: tortuous tortuosity
    with: aorta aortic thoracic
    contradicts: [mediastinum]
    phrase: aortic tortuosity
    incidental: true
    sentence: The aorta is tortuous.
    sides: false
  Aortic Calcification:
    terms: atherosclerosis atherosclerotic calcification
    with: aorta aortic thoracic
    contradicts: [mediastinum]
    phrase: aortic calcification
    incidental: true
    sides: false
  Hiatal Hernia:
    terms: hernia
    with: hiatal hiatus
    contradicts: [mediastinum]
    phrase: hiatal hernia
    sides: false
  Raised Diaphragm:
    terms: diaphragmatic
    with: elevation
    contradicts: [diaphragm]
    phrase: diaphragmatic elevation
    incidental: true
  Scoliosis:
    terms: scoliosis
    with: spine
    contradicts: [bones]
    phrase: scoliosis
    incidental: true
    sides: false
  Kyphosis:
    terms: kyphosis
    with: exaggerated
    contradicts: [bones]
    phrase: exaggerated kyphosis
    incidental: true
    sides: false
  # The joint is never predicted, so none is named.
  Degenerative Change:
    terms: degenerative
    with: change
    contradicts: [bones]
    phrase: degenerative change
    incidental: true
    sides: false
  Osteopenia:
    terms: osteopenia
    contradicts: [bones]
    phrase: osteopenia
    incidental: true
    sides: false
  Surgical Clips:
    terms: clips
    with: surgical
    contradicts: [devices, soft tissues]
    phrase: surgical clips
    incidental: true
    sentence: Surgical clips are present.

# Nouns that take "a" or "an".
countable: nodule lesion mass opacity effusion pneumothorax fracture device hernia granuloma

# Words of any sentence.
grammar: >-
  a an the there is are of present seen noted identified demonstrated visualized visualised evident
  appears appear

# A normal sentence holds a word of `denial` or of `normal`, and may hold those of `descriptive`.
denial: no without free negative
normal: normal normally unremarkable clear intact midline sharp
descriptive: >-
  and or nor in for to with within otherwise both bilaterally grossly essentially well limits limit
  range size sized contour contours silhouette silhouettes outline outlines shadow configuration
  caliber calibre appearance structures structure soft thorax thoracic chest pulmonary pleural
  expanded inflated aerated fields space angles sulci focal area areas evidence sign signs visible
  definite suspicious displaced radiographic radiograph radiographs x-ray exam examination study
  acute active cardiopulmonary intrathoracic abnormality abnormalities disease process findings
  finding pathology

# These make a claim about the whole study, unless the sentence also names a subject.
overall: >-
  acute active cardiopulmonary intrathoracic abnormality abnormalities disease process findings
  finding pathology chest exam examination study radiograph radiographs x-ray

# What the model does not predict. These words are taken out of a sentence that states a finding.
unpredicted:
  side: left right bilateral bilaterally unilateral sided left-sided right-sided both
  size: >-
    mild mildly moderate moderately severe severely marked markedly minimal minimally slight slightly
    small large tiny trace subtle extensive significant significantly massive borderline
    mild-to-moderate mild-moderate
  count: multiple several few single some scattered numerous solitary
  comparison: >-
    stable unchanged again new persistent continued increased increasing decreased decreasing
    improved improving worsening worsened residual recurrent redemonstrated similar interval still
    also old healed chronic remote acute
  place: >-
    apical biapical apex apices basal basilar bibasilar bibasal base bases upper middle mid lower
    lobe lobes zone zones midlung lingula lingular retrocardiac perihilar medial lateral anterior
    posterior superior inferior subsegmental segmental
  look: patchy streaky linear hazy focal diffuse dense vague discoid platelike bandlike

# Used where the bought reports hold nothing that can be reused.
fallback:
  normal:
    - The heart is normal in size.
    - The lungs are clear.
    - No pleural effusion.
    - No pneumothorax.
  impression: No acute abnormality.
  cautious_impression: No definite abnormality is seen.
