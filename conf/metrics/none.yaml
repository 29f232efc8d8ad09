# Only PSNR, SSIM, MSE, CIEDE2000 and the haze level, which every run scores.
{}
