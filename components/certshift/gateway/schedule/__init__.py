"""What the apps of one Gateway share: waves, turns and writes."""
