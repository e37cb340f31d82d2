"""What attacks are built from: the ascent loop, threat sets, step rules, losses, SPECs and guards."""
