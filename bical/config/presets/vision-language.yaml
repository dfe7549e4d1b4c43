# A pretrained vision-language model, of which only a LoRA adapter is trained.
generator:
  kind: vision-language
training:
  epochs: 3
  batch: 4
  learning_rate: 5.0e-4
  weight_decay: 0
  warmup_steps: 5
decoding:
  max_new_tokens: 128
