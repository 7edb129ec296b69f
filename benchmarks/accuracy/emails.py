"""Made-up e-mails around a query, from one of three sets of wording that share no sentence."""

import re
import textwrap
import tomllib
from functools import cache
from pathlib import Path

# Sentences of asides in an e-mail, and the chance of each boilerplate part. The longest e-mails
# come to about 1,000 tokens.
LENGTHS = ((0, 0.2), (2, 0.4), (6, 0.6), (20, 0.8), (64, 1.0))
_WRAPPED_SHARE, _COLUMNS = 0.25, 72


@cache
def wording(name):
    return tomllib.loads((Path(__file__).parent / "wording" / f"{name}.toml").read_text())


def email(query, name, rng):
    """The query stands at any place of the body, in a paragraph with other sentences or alone."""

    def some(part, count=1):
        lines = wording(name)[part]
        drawn = rng.choice(len(lines), count, replace=count > len(lines))
        choose = lambda match: rng.choice(match[1].split("|"))  # noqa: E731
        return [re.sub(r"\{(.*?)\}", choose, lines[n]) for n in drawn]

    def perhaps(part, most):
        return some(part, rng.integers(1, most + 1)) if rng.random() < chance else []

    asides, chance = LENGTHS[rng.integers(len(LENGTHS))]
    body = [*some("opening", rng.integers(3)), *some("aside", asides)]
    body += some("closing", rng.integers(3))
    query = query.strip()
    body.insert(rng.integers(len(body) + 1), query if query[-1] in ".?!" else f"{query}.")
    paragraphs = [[]]
    for sentence in body:
        paragraphs += [[]] if paragraphs[-1] and rng.random() < 0.3 else []
        paragraphs[-1].append(sentence)
    width = _COLUMNS if rng.random() < _WRAPPED_SHARE else 10_000
    blocks = [
        *perhaps("subject", 1),
        *some("greeting"),
        *(textwrap.fill(" ".join(sentences), width) for sentences in paragraphs),
        "\n".join([*some("farewell"), *some("name"), *perhaps("signature", 4)]),
        textwrap.fill(" ".join(perhaps("footer", 8)), width),
        "\n".join(f"> {line}" for line in perhaps("quoted", 6)),
    ]
    return "\n\n".join(filter(None, blocks))
