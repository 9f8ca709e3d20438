# Table 3 of the DuRE paper, on the JSON files of ChemDisGene that SSR-PU's authors publish.
labelled: ../chemdisgene/train.json
dev: ../chemdisgene/valid.json
test: ../chemdisgene/test.anno_all.json
preset: paper
grid:
  seed: [0, 1, 2]
variants:
  ATLOP: &bert
    backbone: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract
    window: auto
    generator: false
    rounds: 0
    epochs: 30
  NS: {<<: *bert, negatives: 0.1}
  SSR-PU: {<<: *bert, loss: positive-unlabelled}
  CREST: &folds {<<: *bert, rounds: 2, folds: 5, fresh_students: true, round_epochs: 30, keeping: rebalanced}
  CAST: {<<: *folds, keeping: adaptive}
  ATLOP-Dual, 5%: {backbone: &flan gubartz/ssc-flan-t5-base-pubmed, label_share: 0.05, rounds: 0}
  DuRE, 5%: {backbone: *flan, label_share: 0.05}
  ATLOP-Dual, 50%: {backbone: *flan, label_share: 0.5, rounds: 0}
  DuRE, 50%: {backbone: *flan, label_share: 0.5}
