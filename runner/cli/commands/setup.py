"""The `setup` command."""

from typing import Annotated

from typer import Option


def run_setup(
    model: Annotated[list[str] | None, Option(help="A GGUF file, Hub repository or preset. [smollm3-3b]")] = None,
    server: Annotated[list[str] | None, Option(help="The URL of a running server.")] = None,
    flags: Annotated[list[str] | None, Option(help='llama-server flags that users may choose: "-ctk q8_0".')] = None,
    offer_only: Annotated[bool, Option("--offer-only", help="Skip downloads, for a remote worker.")] = False,
    remove: Annotated[bool, Option("--remove", help="Remove from the allowlist. No file is deleted.")] = False,
) -> None:
    """Install llama-server, download models, and add models, servers and flags to the dashboard's allowlist."""
    import shlex

    from thinkworth.runner.auth.allowlist import Allowlist, load_allowlist, remove_entries, save_allowlist
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.llama.client.api_keys import create_servers
    from thinkworth.runner.llama.client.endpoint import normalize_url
    from thinkworth.runner.llama.models.presets import DEFAULT_MODEL
    from thinkworth.runner.llama.models.resolver import resolve_model_id
    from thinkworth.runner.llama.server.flags import parse_flags

    allowlist, servers = load_allowlist(), [normalize_url(url) for url in server or ()]
    flag_sets = [shlex.join(parse_flags(raw_flags)) for raw_flags in flags or () if raw_flags.strip()]
    if remove:
        allowlist = remove_entries(allowlist, [*(model or ()), *servers, *flag_sets])
    else:
        models = [resolve_model_id(name) for name in model or ([] if servers or flag_sets else [DEFAULT_MODEL])]
        servers = [client.with_properties(client.fetch_properties()).url for client in create_servers(servers)]
        if models and not offer_only:
            _fetch_models_and_server(models)
        allowlist = allowlist.merge_entries(Allowlist(models=models, servers=servers, flags=flag_sets))
    save_allowlist(allowlist)
    print_notice(f"The dashboard offers: {', '.join(allowlist.entries) or 'nothing'}")


def _fetch_models_and_server(models: list[str]) -> None:
    from thinkworth.runner.cli.console import print_notice, show_progress
    from thinkworth.runner.llama.installation.binary import find_binary
    from thinkworth.runner.llama.models.resolver import fetch_model, format_model_label
    from thinkworth.runner.worker.preflight.downloads import MODEL_STEP, SERVER_STEP, fetch_models_and_server
    from thinkworth.runner.worker.step_tracker import StepTracker

    def report_progress(step: str, fraction: float | None) -> None:
        update_progress(step, fraction, steps=steps.list_steps())

    (steps := StepTracker()).plan_stages([[MODEL_STEP, SERVER_STEP]])
    with show_progress() as update_progress:
        with fetch_models_and_server(models, None, steps, report_progress):
            for name in models:
                model_file = fetch_model(name, report_progress)
                print_notice(f"Model: {format_model_label(name, model_file)}, {model_file}")
        print_notice(f"llama-server: {find_binary(report_progress).path}")
