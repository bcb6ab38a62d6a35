// Return each visible text whose WCAG contrast ratio is below `minimum`. Disabled controls are exempt, as in WCAG.
(minimum) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const blend = (below, color, alpha = 1) => {
    context.globalAlpha = 1;
    context.fillStyle = `rgb(${below})`;
    context.fillRect(0, 0, 1, 1);
    context.globalAlpha = alpha;
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  };
  const computeLuminance = (rgb) => {
    const [r, g, b] = rgb.map((byte) => byte / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const measureText = (element, text, pseudoElement, canvasColor) => {
    const ancestors = [];
    for (let node = element; node; node = node.parentElement) ancestors.unshift(node);
    let background = [255, 255, 255];
    let opacity = 1;
    for (const style of ancestors.map((node) => getComputedStyle(node))) {
      opacity *= Number(style.opacity);
      background = blend(background, style.backgroundColor, opacity);
    }
    const style = getComputedStyle(element, pseudoElement);
    if (pseudoElement) opacity *= Number(style.opacity);
    const color = canvasColor ?? (element instanceof SVGElement ? style.fill : style.color);
    const [dark, light] = [blend(background, color, opacity), background].map(computeLuminance).sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    const testId = element.closest("[data-testid]:not([data-testid=stMarkdownContainer])")?.dataset.testid;
    return { text: text.slice(0, 40), ratio, color, opacity, background, testId };
  };
  const isExempt = (element) =>
    !element.checkVisibility({ opacityProperty: true, visibilityProperty: true }) ||
    element.getBoundingClientRect().width <= 1 ||
    element.closest("[disabled], [data-disabled], [aria-disabled=true], [data-testid=stIconMaterial], canvas");
  const measurements = [];
  for (const element of document.querySelectorAll("body *")) {
    if (isExempt(element)) continue;
    const nodes = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
    const text = element.value || nodes.map((node) => node.data).join("").trim();
    if (typeof text === "string" && text) measurements.push(measureText(element, text));
    else if (element.placeholder) measurements.push(measureText(element, element.placeholder, "::placeholder"));
  }
  const grid = [...document.querySelectorAll(".stDataFrame")].find((element) => !isExempt(element));
  // Only a text's latest drawing is visible: an earlier one may have the previous theme's color.
  const latestColors = new Map(canvasTexts.map(({ text, color }) => [text, color]));
  for (const [text, color] of grid ? latestColors : []) if (text) measurements.push(measureText(grid, text, null, color));
  return { textCount: measurements.length, failures: measurements.filter(({ ratio }) => ratio < minimum) };
}
