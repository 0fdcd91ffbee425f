// Changes a tree in place until it equals another, so that focus, selection, scrolling and typed text survive.

/** Children are matched by id, and those without one by their order. */
export function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);

  const unused = new Map([...shown.childNodes].map((child) => [keyOf(child), []]));
  for (const child of shown.childNodes) unused.get(keyOf(child)).push(child);
  const pairs = [...wanted.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  const focused = document.activeElement;
  let next = shown.firstChild;
  for (const [old, child] of pairs) {
    if (old) patch(old, child);
    if (old && old === next) next = next.nextSibling;
    else shown.insertBefore(old ?? child, next);
  }
  // Moving an element takes its focus away.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
