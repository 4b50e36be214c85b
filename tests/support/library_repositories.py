"""Run by path beside the libraries: saves a tiny repository of each kind in the folder that it is given."""

import sys
from pathlib import Path

import diffusers
import peft
import timm
import torch
import transformers
from sentence_transformers import SentenceTransformer, models
from timm.models._hub import save_for_hf

root = Path(sys.argv[1])
save_for_hf(timm.create_model("test_resnet", num_classes=7), root / "timm", safe_serialization=True)

unet = diffusers.UNet2DConditionModel(
    block_out_channels=(64, 128),
    down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
    up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    attention_head_dim=(2, 4),
    layers_per_block=1,
    cross_attention_dim=320,
    addition_embed_type="text_time",
    addition_time_embed_dim=8,
    projection_class_embeddings_input_dim=300,
)
diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained(root / "diffusers")

sizes = {"hidden_size": 96, "num_attention_heads": 12, "num_hidden_layers": 3, "intermediate_size": 128}
llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=600, num_key_value_heads=3, **sizes))
llama.save_pretrained(root / "llama")
llama.name_or_path = "org/llama"
lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"], init_lora_weights=False)
peft.get_peft_model(llama, lora).save_pretrained(root / "peft", save_embedding_layers=False)

letters = "abcdefghijklmnopqrstuvwxyz.,?"
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(root / "bert")
(root / "bert" / "vocab.txt").write_text("\n".join(words))
modules = [models.Transformer(str(root / "bert")), models.Pooling(96), models.Dense(96, 20, True, torch.nn.Tanh())]
SentenceTransformer(modules=modules, device="cpu").save(str(root / "sentence-transformers"), create_model_card=False)
