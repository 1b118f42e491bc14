"""Networks trained from pixels to answers, one file each, through the loop in `training`."""
