"""Invitation, role changes and revocation."""

from playwright.sync_api import expect
from support.browser import wait_until_idle
from support.dashboard_process import fork_dashboard
from support.helpers import invoke_cli, open_operator_api


def test_invited_user_signs_in_and_is_signed_out_on_revocation(tab, other_context):
    with fork_dashboard(tab) as url:
        tab.goto(url)
        tab.get_by_role("button", name="Load the example").click()
        expect(tab.get_by_role("button", name="Record decision")).to_be_visible()
        tab.goto(f"{url}/people")
        tab.get_by_label("Invite").fill("Lan")
        tab.get_by_role("button", name="Make a link").click()

        guest = other_context.new_page()
        guest.goto(f"{url}/results?run=1")
        expect(guest.get_by_role("heading", name="Sign in")).to_be_visible()
        guest.goto(tab.locator("code", has_text="token=").inner_text())
        guest.get_by_role("button", name="Sign in as Lan").click()
        guest.get_by_role("link", name="Results").last.click()
        expect(guest.locator(".headline")).to_contain_text("Turn thinking on")
        expect(guest.get_by_role("button", name="Record decision")).to_have_count(0)

        invoke_cli("people", "revoke", "lan")
        expect(guest.get_by_role("heading", name="Sign in")).to_be_visible()
        expect(guest.locator(".headline")).to_have_count(0)


def test_invite_is_idempotent_edits_merge_and_revoke_needs_confirmation(tab, other_context):
    with fork_dashboard(tab) as url, open_operator_api() as api:
        tab.goto(f"{url}/people")
        for name, delay_ms in (("Mai", 0), ("Lan", 120)):
            tab.get_by_label("Invite").fill(name)
            tab.get_by_role("button", name="Make a link").dblclick(delay=delay_ms)
            expect(tab.get_by_text(f"Send this to {name} alone")).to_be_visible()
            wait_until_idle(tab)
            expect(tab.get_by_test_id("stToast")).to_have_count(0)
        expect(tab.get_by_role("alert")).to_contain_text("thinkworth serve --host ADDRESS")
        _, *members = api.get("/people").json()
        assert [member["name"] for member in members] == ["Mai", "Lan"]
        (guest := other_context.new_page()).goto(tab.locator("code", has_text="token=").inner_text())
        guest.get_by_role("button", name="Sign in as Lan").click()
        expect(guest.get_by_role("button", name="Load the example")).to_be_visible()

        tab.get_by_role("button", name="Change").last.click()
        tab.get_by_label("Name", exact=True).fill("Lan Pham")
        api.put(f"/people/{members[1]['id']}", params={"role": "editor"}).raise_for_status()
        tab.get_by_role("button", name="Save").click()
        expect(tab.get_by_text("Editor · signed in")).to_be_visible()
        expect(tab.get_by_text("Lan Pham", exact=True)).to_be_visible()

        tab.get_by_role("button", name="Revoke").last.click()
        expect(tab.get_by_text("Lan Pham loses access at once")).to_be_visible()
        assert len(api.get("/people").json()) == 3
        tab.get_by_role("button", name="Yes, revoke Lan Pham").click()
        expect(guest.get_by_role("heading", name="Sign in")).to_be_visible()
        expect(tab.get_by_text("Lan Pham")).to_have_count(0)
        expect(tab.locator("code", has_text="token=")).to_have_count(0)
