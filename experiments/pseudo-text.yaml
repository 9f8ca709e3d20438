# What generated text adds with 100 labelled documents, against as many steps without it. docs/results.md has the files.
labelled: ../redocred/labelled.json
dev: ../redocred/dev.json
test: ../redocred/test.json
unlabelled: ../redocred/unlabelled.json  # only for its names
schema: ../redocred/rel_info.json
frequent: P17,P131,P27,P150,P175,P577,P463,P527,P495,P361
preset: cpu
scored: last
settings:
  label_share: 0.25
  finder: false
  pseudo_labels: false
  rounds: 2
  round_steps: 200
  round_masking: 0
  labelled_share: 0.5
grid:
  seed: [0, 1, 2]
variants:
  without text: {triples: 0}
  with text: {}
