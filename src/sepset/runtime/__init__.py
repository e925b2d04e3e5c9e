"""What every other package stands on: errors, array types, compilation, threads and memory."""
