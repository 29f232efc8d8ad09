# Every run saves last.ckpt and best.ckpt and shows its progress, whatever this group holds.
{}
