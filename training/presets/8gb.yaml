# Stage 2 on a GPU with 8 GB. The batch stays at 16, so the result is that of the defaults.
adapter:
  micro_batch: 1
  gradient_checkpointing: true
