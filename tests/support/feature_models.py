"""The metrics' networks, in their real architectures with random weights."""

from unittest import mock

import torch


def write_inception(path):
    from torch_fidelity import feature_extractor_inceptionv3 as library

    model = library.FeatureExtractorInceptionV3
    with mock.patch.object(model, "load_state_dict"), mock.patch.object(torch, "load"):
        state = model("inception", ["2048"], "no file").state_dict()
    torch.manual_seed(0)
    for tensor in state.values():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
    torch.save(state, path)
    return path


def write_wav2clip(path):
    from wav2clip.model.encoder import MLPLayers, ResNetExtractor

    torch.manual_seed(0)
    parts = {"audio_encoder": ResNetExtractor().encoder, "audio_transform": MLPLayers()}
    torch.save(torch.nn.ModuleDict(parts).state_dict(), path)
    return path


def write_clip(folder):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel

    torch.manual_seed(0)
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    tower["num_attention_heads"] = 2
    CLIPModel(CLIPConfig(text_config=tower, vision_config=tower)).save_pretrained(folder)
    CLIPImageProcessor().save_pretrained(folder)
    return folder
