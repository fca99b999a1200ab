"""From a data set as the user has it to the manifest that every other step reads."""
