# The findings that `labeler.findings=wider` adds to CheXpert's 14. vocabulary.yaml explains the
# keys, and its cues apply here too. These phrases are looked for in a reading of their own, so none
# of them takes a word away from the 14.

findings:
  Emphysema:
    named_by:
      - (copd|coad|chronic obstructive|bullous disease|bullous change|bullous lung)
      - obstructive (lung|pulmonary|airway) disease
    loosely_named_by:
      - (emphysema|emphysematous)
    # Air under the skin or in the mediastinum has the same name.
    unless_near:
      - (subcutaneous|subcut|subq|sub q|sq|sc|surgical|soft tissue|chest wall|neck|axilla|axillary|supraclavicular|mediastinal|intramuscular)

  Hyperinflation:
    named_by:
      - (hyper|hyper |over|over )(inflated|inflation|expanded|expansion|aerated|aeration)
      - (hyperdistended|hyperdistention|hyperdistension|air trapping|barrel chest)
    sites:
      - (lung|pulmonary) volume
    described_as:
      - (large|high|increased|increase in)

  Low Lung Volumes:
    named_by:
      - (hypo|hypo |under|under )(inflated|inflation|expanded|expansion|aerated|aeration|ventilated|ventilation|ventilatory)
      - (poor|shallow|low|limited|suboptimal|reduced|incomplete|submaximal) (inspiration|inspiratory|level of inspiration|depth of inspiration)
      - poorly (inflated|expanded)
      - (low volume|volumes are low)
    sites:
      - (lung|pulmonary) volume
    described_as:
      - (low|lower|small|reduced|decreased|diminished|shallow)

  Scarring:
    loosely_named_by:
      - (scar|scarring|scarred|fibrosis|fibrotic|fibronodular|fibrocalcific|cicatrix|cicatricial|honeycombing)
    unless_near:
      - (surgical|skin|thoracotomy|sternotomy|cystic|retroperitoneal)

  Granuloma:
    named_by:
      - (granuloma|granulomata|granulomatous|ghon)

  Tortuous Aorta:
    named_by:
      - aortic (ectasia|elongation|uncoiling)
    loosely_named_by:
      - (tortuous|tortuosity|torturous|unfolded|unfolding|uncoiled|ectatic|ectasia)
    unless_near:
      - (brachiocephalic|innominate|subclavian|carotid|great vessel|trachea|esophagus|catheter|tube|tubing|dural)
    sites:
      - aorta
    described_as:
      - (elongated|elongation)

  Aortic Calcification:
    loosely_named_by:
      - (atherosclerosis|atherosclerotic|atheroma|atheromatous|arteriosclerosis|arteriosclerotic)
    unless_near:
      - (coronary|carotid|splenic|axillary)
    named_in_context_by:
      - (calcified|calcification|calcific|calcium)
    context:
      - (aorta|aortic|arch|knob|knuckle)
    other_context:
      - (granuloma|granulomatous|nodule|node|lymph|hilar|hilum|perihilar|paratracheal|lobe|lung|apex|base|pleural|pericardial)
      - (valve|annulus|annular|mitral|coronary|carotid|cartilage|costochondral|breast)

  Hiatal Hernia:
    named_by:
      - (hiatal|hiatus|paraesophageal|para esophageal|sliding) (hernia|herniation)
      - intrathoracic stomach

  Raised Diaphragm:
    named_by:
      - (eventration|eventrated)
    sites:
      - (diaphragm|hemidiaphragm|diaphragmatic|hemidiaphragmatic)
    described_as:
      - (elevated|elevation|raised|high riding)

  Scoliosis:
    named_by:
      - (dextro|levo|kypho|roto|dextroroto|levoroto|)scolio(sis|tic)
      - (dextro|levo)(curvature|curve|convex)
      - (dextro|levo|rightward|leftward|lateral|s shaped|sigmoid) (spinal|thoracic|thoracolumbar|lumbar|) (curvature|curve)
    loosely_named_by:
      - (spinal|spine|thoracolumbar|lumbar) curvature
      - curvature of the (upper|mid|lower|) (thoracic|thoracolumbar|lumbar|dorsal|) spine
    unless_near:
      - &usual (normal|usual|physiological|physiologic|preserved|maintained)
      - (kyphotic|lordotic)

  Kyphosis:
    named_by:
      - (hyperkyphosis|kyphoscoliosis|kyphoscoliotic|gibbus)
    loosely_named_by:
      - (kyphosis|kyphotic)
    unless_near:
      - *usual

  Degenerative Change:
    named_by:
      - (degenerative|degeneration|degenerated|djd|ddd|spondylosis|spondylotic|spondylitic)
      - (osteophyte|syndesmophyte|osteophytic|osteophytosis|spurring|spur|arthritis|arthritic|osteoarthritis|osteoarthritic|arthrosis|osteoarthrosis)

  Osteopenia:
    named_by:
      - (osteopenia|osteopenic|osteoporosis|osteoporotic|demineralization|demineralized)
      - (low|reduced|decreased|diminished) (bone|bony|osseous) (density|mineralization|mineral density)

  Surgical Clips:
    named_by:
      - (clip|staple|hemoclip)

ignored:
  - lung volume (loss|reduction)
  - (calcified|calcific|calcification of the|calcification in the) aortic (valve|annulus|stenosis)
