# The paper's ablation over c, with CheSS. It adds to the run folder of `paper`, and c = 0.5 is
# that preset's bical-chess, so neither it nor random is run twice.
extends: paper
strategies: [random, bical-c0, bical-c25, bical-chess, bical-c75, bical-c100]
variants:
  bical-c0: {kind: bical, image_encoder: chess, c: 0}
  bical-c25: {kind: bical, image_encoder: chess, c: 0.25}
  bical-c75: {kind: bical, image_encoder: chess, c: 0.75}
  bical-c100: {kind: bical, image_encoder: chess, c: 1}
