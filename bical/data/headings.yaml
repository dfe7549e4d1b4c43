# The headings of a report, for data sets, the reading room and the `rules` labeler alike.
#
# (a|b) is a choice, and an empty choice makes it optional. Letter case and plurals do not matter.
# A heading is known by a colon or a dash after it, by a line of its own, or by its capitals.
# A site's vocabulary for `rules` can add phrases under any of these keys.

# Any other heading that ends a history. It needs its colon or dash, and ends no other section.
read_sections:
  - (comparison|technique|exam|examination|study|procedure|views|clinical correlation|differential diagnosis)
  - (previous|prior) (report|interpretation|reading)
  - (critical|other|additional|incidental|acute|significant) findings
  - (chest|lungs|pleura|heart|mediastinum|bones|frontal|pa and lateral|portable chest|chest radiograph|one view|two views)
findings_sections:
  - (radiological|radiologic|radiographic|radiology|imaging|x ray|chest|cxr|) (findings|observations|appearances)
# These often head a whole report, so what follows is only the findings if nothing else is.
report_sections:
  - (radiological|radiologic|radiographic|radiology|imaging|x ray|chest|cxr|) (report|description|interpretation|result)
conclusion_sections:
  - (final|overall|radiological|radiologic|) (impression|conclusion|opinion|summary|assessment)
  - findings (and|/) (impression|conclusion)
  - (imp|final diagnosis|radiological diagnosis)
# These are labelled, but are no part of the findings or the impression.
comment_sections:
  - (comment|remarks|recommendation|advice)
# What these deny or doubt replaces what the rest of the report says.
addendum_sections:
  - (final|report|attending|begin|start of|) (addendum|addenda|amendment|correction|erratum|corrigendum)
  - (addended|amended|corrected|revised|updated|supplementary|supplemental) (report|impression|findings|conclusion|interpretation|opinion|note)
  - (addended|amended|overread|over read|additional report|additional opinion)
  - (second|attending|consultant) (read|reading|review|opinion|look|overread|over read)
# The same, up to the next heading. These may only start a sentence, and need no colon.
correction_sections:
  - (on|upon|after) (further|second|repeat|re) (review|look|reading|inspection)
  - (revision|update)
# These are not read if a final report follows, or there is a final section of the same kind.
preliminary_sections:
  - (preliminary|prelim|provisional|wet|resident|initial) (impression|findings|conclusion)
  - (preliminary|prelim|provisional|wet|resident) (report|read|reading|interpretation)
  - (impression|findings|conclusion|) (preliminary|prelim)
# These end an addendum or a preliminary report.
original_sections:
  - (original|initial|final) (report|interpretation|reading)
  - end (of|) addendum
# A history above a heading for the findings. Elsewhere these are conclusions.
referral_sections:
  - (diagnosis|dx|question|query|request|background|context|presentation|problem|notes|info|information|details|purpose|cc|c/o|s/s|icd|icd 10)
# The history, which is not read. Its heading may go on: "History of present illness:".
skipped_sections:
  - (clinical|patient|past|past medical|medical|surgical|relevant|relevant clinical|brief|brief clinical|pertinent|provided|additional|) (history|hx|indication)
  - (clinical|clin) (information|info|details|data|question|query|diagnosis|notes|statement|summary|background|context|presentation|findings|features|impression|concern|problem|suspicion|symptoms|profile|picture|setting|condition|comments|)
  - (reason|indication) for (the|this|) (exam|examination|study|request|referral|visit|imaging|order)
  - (admitting|admission|referral|referring|provisional|working|preoperative|pre op|ordering|order|presumptive|associated|known|prior|previous) (diagnosis|dx|information|details|reason|notes|comments|question)
  - (chief|presenting|patient|main|) (complaint|symptoms)
  - (signs|sign) (and|/|or|) symptoms
  - (history|hx|indication) (and|/) (history|indication|symptoms|findings|diagnosis)
  - (request|requisition) (details|information|reason|notes)
  - (question to be answered|presenting problem|underlying medical condition|referred for|purpose of exam)
  - (reason|referral|pmh|pmhx|hpi|anamnesis|comorbidities|notification)
