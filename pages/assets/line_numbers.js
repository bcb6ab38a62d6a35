// Numbers the editors' lines. An invisible copy of the text wraps as the text area does, which aligns the numbers.
const REFRESH_INTERVAL_MS = 200; // React sets a text area's value without an event

function refreshOverlays() {
  for (const editor of document.querySelectorAll('[class*="st-key-editor_"] textarea')) {
    let overlay = editor.parentElement.querySelector(".tw-line-numbers");
    if (!overlay) {
      overlay = editor.parentElement.appendChild(document.createElement("div"));
      overlay.className = "tw-line-numbers";
      overlay.ariaHidden = "true";
      editor.spellcheck = false;
    }
    if (overlay.renderedText !== editor.value) {
      overlay.renderedText = editor.value;
      const lines = document.createDocumentFragment();
      for (const [index, text] of editor.value.split("\n").entries()) {
        Object.assign(lines.appendChild(document.createElement("div")).dataset, { number: index + 1, text });
      }
      overlay.replaceChildren(lines);
    }
    overlay.style.width = `${editor.clientWidth}px`;
    overlay.style.height = `${editor.clientHeight}px`;
    overlay.scrollTop = editor.scrollTop;
  }
}

export default function () {
  const controller = new AbortController();
  for (const type of ["input", "scroll"]) {
    // The refresh is deferred, so that React handles the event first.
    addEventListener(type, () => requestAnimationFrame(refreshOverlays), { capture: true, signal: controller.signal });
  }
  const timer = setInterval(refreshOverlays, REFRESH_INTERVAL_MS);
  return () => {
    controller.abort();
    clearInterval(timer);
  };
}
