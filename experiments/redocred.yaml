# Tables 2 and 4 of the DuRE paper. `dure datasets get redocred` fetches all files but DocRED's train_distant.json.
labelled: ../redocred/train_revised.json
dev: ../redocred/dev_revised.json
test: ../redocred/test_revised.json
unlabelled: ../redocred/train_distant.json
schema: ../redocred/rel_info.json
preset: paper
grid:
  seed: [0, 1, 2]
variants:
  ATLOP: &bert {backbone: google-bert/bert-base-cased, window: auto, generator: false, rounds: 0}
  NS: {<<: *bert, negatives: 0.1}
  SSR-PU: {<<: *bert, loss: positive-unlabelled}
  VST: &folds {<<: *bert, rounds: 5, pseudo_labels: false, folds: 5, fresh_students: true, round_epochs: 29}
  CREST: {<<: *folds, keeping: rebalanced}
  CAST: {<<: *folds, keeping: adaptive}
  ATLOP-Flan: {generator: false, rounds: 0}
  ATLOP-Dual: {rounds: 0}
  DuRE: {}
  no adaptive sampling: {adaptive: false}
  no adaptive sampling or ranking: {adaptive: false, samples: 1}
  no ranking loss: {ranking_weight: 0}
  no pseudo text: {triples: 0}
  no pseudo labels: {pseudo_labels: false}
  frozen generator: {writer: base}
