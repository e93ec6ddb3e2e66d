"""One module per recipe. This registry imports none of them, so listing recipes does not need torch."""

RECIPES = {
    "default": "the first layers of Whisper's encoder, with statistics pooling and a linear head",
    "skipgcngat": "skip graph convolutions and graph attention on a cycle graph of frame descriptors",
    "hybridemonet": "a CNN on MFCC and a GCN on frame descriptors, trained separately and then fused",
    "prosody-resnet": "a ResNet on a CQT or Mel spectrogram, with 99 prosody features injected",
    "sigwavnet": "a learnable wavelet transform of the waveform, with a CNN and a Bi-GRU per band",
    "conformer-augru": "Conformer blocks on MFCC, followed by a GRU with an attentional update gate",
}
