"""Commands that are safe to paste into a shell, such as each audit finding's `fix`."""

import shlex

from everken.audit.findings import Action


def command(action: Action, model: str, new_examples: str) -> str:
    """The command that carries out `action` on the file `model`.

    `new_examples` stands for inputs that only the user can supply.
    """
    given = action.arguments
    options, positional = [], []
    match action.verb:
        case "relabel":
            positional = [given["example"], given["label"]]
        case "forget":
            options = [f"--example={given['example']}", f"--label={given['label']}"]
        case "rename":
            options, positional = ["--merge"], [given["old"], given["new"]]
        case "learn":
            options = [new_examples, f"--label={given['label']}"]
    return shell_line(action.verb, model, options, positional)


def shell_line(verb: str, model: str, options: list[str], positional: list[str]) -> str:
    # A word that begins with a dash would be read as an option.
    model = f"./{model}" if model.startswith("-") else model
    guard = ["--"] if any(word.startswith("-") for word in positional) else []
    return shlex.join(["everken", verb, model, *options, *guard, *positional])
