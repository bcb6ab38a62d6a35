"""Browser wording for messages that give command-line advice.

Messages are reworded at render time, because findings and failures are stored with their runs.
"""

import re

_REPLACEMENTS = {
    # Commands
    r" List them with `thinkworth [a-z ]+`\.": " It may have been deleted.",
    r" See `thinkworth report \d+`\.": "",
    r"use `thinkworth rescore \d+`": "click Rescore on the Review page",
    r"The operator adds one with `thinkworth setup`": "Ask the operator to add it",
    r"Run `thinkworth setup [^`]*` in a terminal": "Start a run with it or ask the operator to fetch it",
    r"Restore it, or run `thinkworth setup`": "Ask the operator to restore it",
    r"Check the template's file with `thinkworth template check`": "Check the template on the Templates page",
    r": thinkworth template check FILE --against MODEL": " on the Templates page",
    r", which `thinkworth template check --json` lists": "",
    r"Export its answers with `thinkworth report [^`]*`": "Download its answers as Parquet",
    r"Make one with `thinkworth export [^`]*`": "Make one with Download on a run's Results page",
    r"\nTo [^\n]*, add --column [^\n]*": "",
    # Settings of a run
    r" \(--(?:context|max-tokens \d+)\)": "",
    r"--fresh generates again what earlier runs stored": '"Generate everything again" on New run reuses none',
    r"Run with --solo to": 'Turn on "Ask one at a time" on New run to',
    r"or with --solo differ": "or if asked one at a time differ",
    r"leave out --pool or give each its own \[\[configuration\]\]": 'turn off "Share the questions" on New run',
    r"Use --model to let Thinkworth start one": "Choose a model instead of a server, or no flags",
    r"Start another with that template and name it in a second --server, or use --model to let Thinkworth start them": (
        "Choose a model instead of a server, or remove that template"
    ),
    r"--scheduler (?=requires|must)": "The run's scheduler ",
    r"Check --scheduler": "Check the run's scheduler",
    r"Name one judge: either --model or --server": "Choose one judge",
    # Settings of a server
    r"leave the server's --reasoning-format at": "leave the server's reasoning format at",
    r"unless started with --no-reasoning-preserve": "by default",
    r"Correct the address, or start llama-server with --model": "Ask the operator to check that server",
    r", and pass an adapter or draft model in --flags": "",
    r'Free GPU memory or lower --slots or --context\. To accept it, pass .*?none"': (
        "Ask the operator to free GPU memory"
    ),
    r"Check the driver with `[^`]* --list-devices`,": "Ask the operator to check the driver,",
    r" --list-devices timed out": "'s listing of devices timed out",
    r"--device names": "The operator's device setting names",
    r"--n-gpu-layers is": "The operator's number of GPU layers is",
}


def reword_for_browser(message: str) -> str:
    if "--" in message or "thinkworth " in message:
        for pattern, replacement in _REPLACEMENTS.items():
            message = re.sub(pattern, replacement, message)
    return message
