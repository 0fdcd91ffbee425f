"""How Chromium lays a page out on a phone and on paper."""

PHONE_PX, A4_PX = 390, 688
"""The second is A4 less the page's margins."""
SMALLEST_TEXT_PX = 11

_FAULTS = """(smallest) => {
  const faults = [], width = document.documentElement.clientWidth;
  for (const element of document.querySelectorAll("main *")) {
    const box = element.getBoundingClientRect(), text = element.textContent.trim().slice(0, 40);
    if (!box.width) continue;
    if (box.right > width + 1 || element.scrollWidth > element.clientWidth + 1 && element.clientWidth)
      faults.push(`cut off: ${element.tagName} ${text}`);
    if (text && parseFloat(getComputedStyle(element).fontSize) < smallest) faults.push(`too small: ${text}`);
  }
  for (const image of document.images) {
    if (!image.checkVisibility()) continue;
    const host = document.createElement("div");
    const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), (c) => c.charCodeAt(0));
    const parsed = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    const svg = document.body.appendChild(host).attachShadow({mode: "open"}).appendChild(parsed.rootElement);
    const frame = svg.getBoundingClientRect(), scale = image.width / svg.viewBox.baseVal.width, seen = [];
    for (const label of svg.querySelectorAll("text")) {
      const box = label.getBoundingClientRect(), text = label.textContent.trim();
      const where = `"${text}" in ${image.alt.slice(0, 24)}`;
      const sizes = [...(label.children.length ? label.children : [label])].map(
        (part) => parseFloat(getComputedStyle(part).fontSize));
      if (!text) continue;
      if (scale * Math.min(...sizes) < smallest) faults.push(`too small: ${where}`);
      if (box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2)
        faults.push(`cut off: ${where}`);
      const across = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1;
      const down = (a, b) => Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
      if (seen.some((other) => across(box, other) && down(box, other))) faults.push(`overlaps: ${where}`);
      seen.push(box);
    }
    host.remove();
  }
  for (const link of document.querySelectorAll("a[href^='#']"))
    if (!document.getElementById(link.hash.slice(1))) faults.push(`leads nowhere: ${link.hash}`);
  return faults;
}"""


def layout_faults(browser, path):
    """Whatever is cut off, too small or overlapping, in the page or inside its plots."""
    faults = []
    for media, width in ("screen", PHONE_PX), ("print", A4_PX), ("screen", 1280):
        tab = browser.new_page(viewport={"width": width, "height": 900})
        tab.emulate_media(media=media)
        tab.goto(path.as_uri())
        faults += [f"{media} at {width} px, {fault}" for fault in tab.evaluate(_FAULTS, SMALLEST_TEXT_PX)]
        tab.close()
    return faults
