"""What both stages share: devices, batches, the loop and its checkpoints."""
