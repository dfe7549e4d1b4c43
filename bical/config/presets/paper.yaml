# The paper's main comparison, on MIMIC-CXR or IU X-Ray.
strategies: [random, nsp, ensp, ensv, cal, bical-naive, bical-dinov2, bical-chess, full-tune]
variants:
  bical-naive: {kind: bical, image_encoder: generator}
  bical-dinov2: {kind: bical}  # by encoders.image
  bical-chess: {kind: bical, image_encoder: chess}
  full-tune: {epochs: 5}
rounds: 10
batch: 100
continue_training: true
data:
  text: findings-else-impression
  as_given: true
  unit: image
  validation_share: 0
  test_share: 0.15
  subset: paper
encoders:
  image: facebook/dinov2-base
  text: UFNLP/gatortron-base
generator:
  kind: encoder-decoder
  encoder: google/vit-base-patch16-224
  freeze_encoder: false
  decoder: openai-community/gpt2
training:
  epochs: 2
  batch: 8
  group_by_length: false
  learning_rate: 3.0e-5
  weight_decay: 3.0e-7
  warmup_steps: 500
  schedule: constant
scoring:
  protocols: [words, paper]
