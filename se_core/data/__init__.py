"""From folders of audio to shards, and from shards to training batches."""
