"""For the scripts of libraries that build on a transformers model."""

SHRINK = '''\
def shrink(config, layers=2):
    """Four heads of their own size, with narrow feed-forward layers and few experts. So too for the configs in it."""
    fields = vars(config)
    heads, width = getattr(config, "num_attention_heads", None), getattr(config, "hidden_size", None)
    for name, value in fields.items():
        if isinstance(value, transformers.PretrainedConfig):
            shrink(value, layers)
        elif name.endswith("layer_types") and value:
            fields[name] = value[:layers]
        elif type(value) is not int or type(heads) is not int or value <= 0:
            continue
        elif re.fullmatch(r"(n|num|num_hidden|(num_)?(en|de)coder)_layers?", name):
            fields[name] = min(value, layers)
        elif re.fullmatch(r"\\w*_heads?", name) and "dim" not in name and heads > 4:
            fields[name] = math.gcd(4, max(1, value * 4 // heads))
        elif name in ("hidden_size", "d_model", "n_embd", "dim") and value == width and heads > 4:
            fields[name] = width // heads * 4
        elif re.search(r"intermediate_size|ffn_dim|^(d_ff|n_inner|hidden_dim)$", name):
            fields[name] = min(value, 96)
        elif name in ("num_experts", "num_local_experts", "num_experts_per_tok"):
            fields[name] = min(value, 2 if name.endswith("tok") else 4)'''
