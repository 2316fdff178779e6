"""Writes a model that answers every prompt with the text on standard input: scripted_model.py OUT.gguf

Attention and feed-forward weights are zero, so the next token depends on the last one alone. Each piece of the text
is a token that leads to the next piece, and every byte, which is all that a prompt is made of, leads to the first.
"""

import itertools
import sys

import gguf
import numpy as np

PIECE_CHARACTERS = 4
END = "<|im_end|>"


def byte_alphabet():
    """Byte-level BPE spells a byte as itself if it is visible, and as the next free code point if not."""
    spare = itertools.count(256)
    return [chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256)]


def distinct_pieces(text):
    pieces = [""]
    for character in text:
        if len(pieces[-1]) >= PIECE_CHARACTERS and pieces[-1] not in pieces[:-1]:
            pieces.append("")
        pieces[-1] += character
    if len(pieces[-1]) < PIECE_CHARACTERS or pieces[-1] in pieces[:-1]:
        pieces[-2:] = ["".join(pieces[-2:])]
    return pieces


def write(path, text):
    alphabet = byte_alphabet()
    script = ["".join(alphabet[byte] for byte in piece.encode()) for piece in distinct_pieces(text)]
    # The tokenizer insists on one merge, and no prompt holds two NULs.
    prompt_tokens = [*alphabet, alphabet[0] * 2]
    tokens = [*prompt_tokens, *script, END]
    width = -(-(len(script) + 2) // 64) * 64
    embeddings, output = np.zeros((2, len(tokens), width), np.float32)
    embeddings[: len(prompt_tokens), 0] = 1
    for step, token in enumerate(range(len(prompt_tokens), len(tokens))):
        output[token, step], embeddings[token, step + 1] = 10, 1

    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(8192)
    model.add_block_count(1)
    model.add_embedding_length(width)
    model.add_feed_forward_length(width)
    model.add_head_count(1)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("gpt2")
    model.add_tokenizer_pre("qwen2")
    model.add_token_list(tokens)
    model.add_token_types([gguf.TokenType.CONTROL if each == END else gguf.TokenType.NORMAL for each in tokens])
    model.add_token_merges([f"{alphabet[0]} {alphabet[0]}"])
    model.add_bos_token_id(len(tokens) - 1)
    model.add_eos_token_id(len(tokens) - 1)
    model.add_add_bos_token(False)
    model.add_tensor("token_embd.weight", embeddings)
    model.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


if __name__ == "__main__":
    write(sys.argv[1], sys.stdin.buffer.read().decode())
