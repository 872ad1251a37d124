"""Models with their real weights. Each gives a module, inputs, export options and more inputs."""

import torch
import transformers as tf
from lowering import quantized
from modules import net
from torch.export import Dim

SENTENCES = ["A compiler must not change what a program does.", "Short one."]


def tokens(name, sentences=SENTENCES):
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    return batch["input_ids"], batch["attention_mask"]


def picture():
    """A disc on a colour gradient."""
    y, x = torch.meshgrid(torch.linspace(-1, 1, 224), torch.linspace(-1, 1, 224), indexing="ij")
    return torch.stack([x, y, (x * x + y * y < 0.3).float()])[None]


def text_model(kind, name, dynamic=False, **config):
    model = kind.from_pretrained(name, **config).eval()
    module = net(lambda m, ids, mask: m.model(input_ids=ids, attention_mask=mask)[0], model=model)
    if not dynamic:
        return module, tokens(name), {}, []
    dims = {0: Dim("batch", max=8), 1: Dim("length", min=2, max=128)}
    return (
        module,
        tokens(name),
        {"dynamic_shapes": (dims, dims)},
        [tokens(name, ["One.", "Two of them.", "Three"])],
    )


def t5(name="google-t5/t5-small"):
    model = tf.T5ForConditionalGeneration.from_pretrained(name, use_cache=False).eval()
    module = net(lambda m, ids, mask, so_far: m.model(ids, mask, so_far)[0], model=model)
    return module, (*tokens(name), tokens(name, ["Ein Compiler", "Kurz"])[0]), {}, []


def whisper():
    name = "openai/whisper-tiny"
    model = tf.WhisperForConditionalGeneration.from_pretrained(name, use_cache=False).eval()
    sweep = torch.sin(torch.linspace(0, 100, 32000) ** 2).numpy()
    features = tf.AutoFeatureExtractor.from_pretrained(name)(
        sweep, sampling_rate=16000, return_tensors="pt"
    )
    module = net(lambda m, sound, so_far: m.model(sound, decoder_input_ids=so_far)[0], model=model)
    return module, (features["input_features"], torch.tensor([[50258, 50259, 50359]])), {}, []


def vit():
    model = tf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
    return net(lambda m, pixels: m.model(pixels)[0], model=model), (picture(),), {}, []


def resnet(quantizes=False):
    model = tf.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    module = net(lambda m, pixels: m.model(pixels)[0], model=model)
    return quantized(module, picture()) if quantizes else module, (picture(),), {}, []


def from_timm(name):
    import timm

    return timm.create_model(name, pretrained=True).eval(), (picture(),), {}, []


# PyTorch cannot decompose GPT-2 with its default attention and dynamic shapes.
MODELS = {
    "all-MiniLM-L6-v2, dynamic": lambda: text_model(
        tf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2", True
    ),
    "GPT-2, dynamic": lambda: text_model(
        tf.GPT2LMHeadModel,
        "openai-community/gpt2",
        True,
        use_cache=False,
        attn_implementation="eager",
    ),
    "T5-small": t5,
    "Whisper-tiny": whisper,
    "ViT-base": vit,
    "ResNet-50": resnet,
    "ResNet-50, int8": lambda: resnet(quantizes=True),
}

FOR_DEVICES = {
    "ResNet-18": lambda: from_timm("resnet18.a1_in1k"),
    "MobileNetV3": lambda: from_timm("mobilenetv3_large_100.ra_in1k"),
    "T5-small": t5,
    "Whisper-tiny": whisper,
    "SmolLM2": lambda: text_model(
        tf.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M", use_cache=False, dtype=torch.float32
    ),
    "BERT-base": lambda: text_model(tf.AutoModel, "google-bert/bert-base-uncased"),
    "MiniLM": MODELS["all-MiniLM-L6-v2, dynamic"],
    "GPT-2": MODELS["GPT-2, dynamic"],
    "ViT-base": vit,
}
