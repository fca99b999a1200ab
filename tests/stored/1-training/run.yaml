separator:
  epochs: 2
  batch_size: 2
  final_lambda: 1
  seconds: 0.1
  sources: 2
  width: 2
  level_widths: [2]
  squeeze_ratio: 2
  dropout: 0
  review_epochs: 0
  save_seconds: 0
