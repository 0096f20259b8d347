"""The dimensions that the physics and every look share: the roof, the target, the robot and its track."""
