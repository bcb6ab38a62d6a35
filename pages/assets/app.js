// Installs the browser behaviour of every page. Streamlit calls the default export again when the theme changes.
const AUTH_POLL_MS = 2000;
const DEBOUNCE_MS = 300;
const RERUN_TIMEOUT_MS = 5000;
const LABEL_LOCK_MS = 400;

// drafts.js sets `storedDrafts` and `hasUnstoredWork`. Either script may load first.
const state = (globalThis.draftState ??= {});

export default function () {
  if (state.isInstalled) return;
  state.isInstalled = true;
  reloadOnRevocation();
  guardUnsavedWork();
  mergeHistoryEntries();
  closeMenuOnNavigation();
  disableButtonsOnReconnect();
  lockNewLabelButtons();
  scrollToNewQuestion();
}

// The server closes a revoked user's websocket. The reload also clears the rendered content.
function reloadOnRevocation() {
  setInterval(async () => {
    const response = await fetch("/api/me").catch(() => null);
    state.isSignedOut = response?.status === 401; // No prompt may cancel this reload.
    if (state.isSignedOut) location.reload();
  }, AUTH_POLL_MS);
}

function guardUnsavedWork() {
  // Streamlit sends a text area's value only on blur, Ctrl+Enter or form submission. Back and reload cause none of them.
  let lastInput = null;
  const hasUnsentInput = () =>
    lastInput?.editor.isConnected &&
    lastInput.editor.value === lastInput.text &&
    !state.storedDrafts?.includes(JSON.stringify(lastInput.text));
  const recordInput = ({ target }) => {
    if (target.matches("textarea")) lastInput = { editor: target, text: target.value };
  };
  addEventListener("input", recordInput, true);
  addEventListener("click", ({ target }) => {
    if (target.closest?.("[data-testid=stFormSubmitButton]")) lastInput = null;
  });

  // Read from sessionStorage, since most pages do not load drafts.js.
  const hasStoredEdits = () =>
    Object.entries(sessionStorage).some(([key, value]) => key.startsWith("drafts:") && JSON.parse(value).hasEdits);

  // The event does not distinguish closing the tab, which clears sessionStorage, from a reload.
  addEventListener("beforeunload", (event) => {
    if (!state.isSignedOut && (state.hasUnstoredWork || hasUnsentInput() || hasStoredEdits())) event.preventDefault();
  });

  // Back and Forward between pages cause no beforeunload, and Streamlit handles popstate before this script could.
  globalThis.navigation?.addEventListener("navigate", (event) => {
    if (event.navigationType !== "traverse" || !event.cancelable || !hasUnsentInput()) return;
    if (!confirm("Leave and discard the text that you just typed?")) event.preventDefault();
  });
}

// Return whether `url` differs from `previousUrl` only in the default parameters that a page adds to its own URL.
function isSameView(previousUrl, url) {
  const [oldUrl, newUrl] = [new URL(previousUrl), new URL(url, location)];
  for (const name of ["run", "before", "after", ...(newUrl.pathname === "/review" ? ["question"] : [])]) {
    if (!oldUrl.searchParams.has(name)) newUrl.searchParams.delete(name);
  }
  return newUrl.pathname === oldUrl.pathname && String(newUrl.searchParams) === String(oldUrl.searchParams);
}

// A page that adds parameters to its URL would add a second history entry, and Back would appear to do nothing.
function mergeHistoryEntries() {
  history.pushState = (data, title, url) =>
    History.prototype[isSameView(location, url) ? "replaceState" : "pushState"].call(history, data, title, url);

  // The first page may have added its entries before this script loaded. Back skips them together.
  const initialUrl = performance.getEntriesByType("navigation")[0].name;
  if (initialUrl === location.href || !isSameView(initialUrl, location)) return;
  const completedUrl = location.href;
  addEventListener("popstate", () => {
    if (location.href !== completedUrl && isSameView(location, completedUrl)) history.back();
  });
}

// On a phone the menu is a sidebar that covers the page, and Streamlit leaves it open after a click on a link.
function closeMenuOnNavigation() {
  addEventListener("click", ({ target }) => {
    if (!target.closest?.("[data-testid=stSidebarNavLink]")) return;
    document.querySelector("[data-testid=stSidebarCollapseButton] button[aria-expanded=true]")?.click();
  });
}

// After a server restart, a button's callback is unknown until the new session has rendered it. style.css disables
// buttons from the disconnection until the end of the rerun that `rerun_on_reconnect` causes.
function disableButtonsOnReconnect() {
  const setReconnecting = (value) => document.documentElement.toggleAttribute("data-reconnecting", value);
  let hasRerun, timer;
  new MutationObserver(([{ target }]) => {
    const { testConnectionState, testScriptState } = target.dataset;
    clearTimeout(timer);
    if (testConnectionState !== "CONNECTED") {
      hasRerun = false;
      setReconnecting(true);
    } else if (testScriptState === "running") hasRerun = true;
    else timer = setTimeout(setReconnecting, hasRerun ? DEBOUNCE_MS : RERUN_TIMEOUT_MS, false);
  }).observe(document.documentElement, {
    subtree: true,
    attributeFilter: ["data-test-connection-state", "data-test-script-state"],
  });
}

// The second half of a double press, or a held key, would label an item that the user has not read. So the Review
// page's label buttons are inert for a moment whenever they change.
function lockNewLabelButtons() {
  const selector = '.stElementContainer[class*="st-key-label_"]';
  let renderedKeys, timer;
  new MutationObserver(() => {
    const buttons = [...document.querySelectorAll(selector)];
    const keys = buttons.map(({ className }) => className.match(/st-key-\S+/)).join();
    if (keys === renderedKeys) return;
    renderedKeys = keys;
    const setInert = (value) => buttons.forEach((button) => (button.inert = value));
    setInert(true);
    clearTimeout(timer);
    timer = setTimeout(setInert, LABEL_LOCK_MS, false);
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["class"] });

  // Streamlit's shortcuts ignore `inert`. The Undo shortcut is not locked, but it does not auto-repeat either.
  const blockShortcut = (event) => {
    if (!/^[a-z]$/i.test(event.key) || event.target.matches?.("input, textarea")) return;
    const isLocked = event.key.toLowerCase() !== "u" && document.querySelector(`${selector}[inert]`);
    if (isLocked || (event.repeat && document.querySelector(selector))) event.stopImmediatePropagation();
  };
  addEventListener("keydown", blockShortcut, true);
}

// On a phone the label buttons are a screen below the question, so the next question would start out of view.
function scrollToNewQuestion() {
  let renderedKey;
  new MutationObserver(() => {
    const card = document.querySelector('[class*="st-key-task_question_"]');
    const key = card?.className.match(/st-key-\S+/)[0];
    if (!key || key === renderedKey) return;
    renderedKey = key;
    if (card.getBoundingClientRect().top < 0) card.closest("[data-testid=stMain]").scrollTo(0, 0);
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["class"] });
}
