"""SmolVLM's chat template, which converts a request to tokens."""

from dataclasses import dataclass

from rooftop_agents.local.job import UnsupportedRequestError
from rooftop_agents.local.vocabulary import SmolVlmVocabulary
from rooftop_agents.request import Image, Request


@dataclass(frozen=True)
class TokenizedPrompt:
    """Tokens, and each image keyed by the index of its first token.

    An image's tokens are a negative number derived from its hash, so equal token sequences are equal inputs.
    """

    tokens: list[int]
    images: dict[int, Image]


def tokenize_request(
    request: Request, vocabulary: SmolVlmVocabulary, image_tokens: int, context_tokens: int
) -> TokenizedPrompt:
    """Tokenise the dialogue of `request`, up to the start of the assistant's next turn."""
    turns: list[tuple[str, str, Image | None]] = [("system", request.system, None)] if request.system else []
    turns += [(message.role, message.text, message.image) for message in request.messages]
    min_token_count = sum(len(text) // vocabulary.max_token_bytes + 1 for _, text, _ in turns)
    if min_token_count >= context_tokens:
        raise _build_context_overflow_error(f"at least {min_token_count:,}", context_tokens)

    tokens, images, newline = [vocabulary.start_token], {}, ""
    for role, text, image in turns:
        speaker = f"{newline}{role.capitalize()}:"
        if image:
            tokens += [*vocabulary.encode(speaker), vocabulary.image_boundary_token, vocabulary.global_image_token]
            images[len(tokens)] = image
            tokens += [-1 - int(image.sha256, 16)] * image_tokens
            tokens += [vocabulary.image_boundary_token, *vocabulary.encode(text)]
        else:
            tokens += vocabulary.encode(f"{speaker} {text}")
        tokens.append(vocabulary.end_token)
        newline = "\n"
    tokens += vocabulary.encode(f"{newline}Assistant:")
    if len(tokens) >= context_tokens:
        raise _build_context_overflow_error(f"{len(tokens):,}", context_tokens)
    return TokenizedPrompt(tokens, images)


def _build_context_overflow_error(token_count_text: str, context_tokens: int) -> UnsupportedRequestError:
    return UnsupportedRequestError(
        f"The prompt has {token_count_text} tokens, and the embedded model's context holds {context_tokens:,}, "
        "answer included. Shorten the prompt or the dialogue, or use another model."
    )
