# SIA-MT's loss: a pixel term and a perceptual one. The weight is GridDehazeNet's.
defaults:
  - smooth_l1
  - _self_

perceptual:
  _target_: dehaze_lightning.losses.perceptual.PerceptualLoss
  weight: 0.04
  extractor:
    _target_: dehaze_lightning.losses.vgg.VGG16Features
    weights: timm/vgg16.tv_in1k # a name on the Hugging Face Hub (553 MB), or a .safetensors or .pth file
