// Mirrors the session's drafts in sessionStorage, and reports unsaved work to app.js.
const draftState = (globalThis.draftState ??= {});

export default function ({ data, parentElement, setTriggerValue }) {
  const key = `drafts:${data.userId}`;
  const storedState = JSON.parse(sessionStorage.getItem(key));
  const shouldRestore = storedState !== null && storedState.token !== data.token && storedState.drafts !== "{}";
  parentElement.host.toggleAttribute("data-restoring", shouldRestore); // style.css then disables buttons.
  if (shouldRestore) {
    setTriggerValue("restore", storedState);
    return;
  }
  try {
    sessionStorage.setItem(key, JSON.stringify(data));
    Object.assign(draftState, { storedDrafts: data.drafts, hasUnstoredWork: data.hasUploads });
  } catch {
    sessionStorage.removeItem(key); // An outdated copy must not be restored.
    draftState.hasUnstoredWork = true;
  }
}
