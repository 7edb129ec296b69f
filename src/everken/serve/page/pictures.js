// Pictures come by fetch, since an <img> cannot send the token.
import { call } from "./api.js";
import { h } from "./dom.js";
import { quoted, shortName } from "./words.js";

// Browsers open six connections to a server, and changes should not wait behind pictures.
const AT_ONCE = 3;
const KEPT = 600;

const addresses = new Map();
const waiting = new Set();
let loading = 0;

/** Resolves to an address for an <img>, or to null if there is no picture. */
export function fetchPicture(path) {
  if (!addresses.has(path)) {
    const [route, query] = path.split("?");
    const options = {
      read: (response) => response.blob(),
      query: Object.fromEntries(new URLSearchParams(query)),
    };
    const address = call("GET", route, options).then(URL.createObjectURL, () => {
      addresses.delete(path);
      return null;
    });
    addresses.set(path, address);
  }
  if (addresses.size > KEPT) {
    const [oldest, address] = addresses.entries().next().value;
    addresses.delete(oldest);
    address.then(URL.revokeObjectURL);
  }
  return addresses.get(path) ?? fetchPicture(path);
}

async function show(frame) {
  const src = await fetchPicture(frame.dataset.path);
  if (src) frame.append(Object.assign(new Image(), { src, alt: "" }));
  else frame.classList.add("missing");
}

async function showWaiting() {
  if (loading >= AT_ONCE) return;
  loading++;
  for (const frame of waiting) {
    waiting.delete(frame);
    if (frame.isConnected) await show(frame);
  }
  loading--;
}

const comingIntoView = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting || !target.isConnected) comingIntoView.unobserve(target);
      if (!isIntersecting) continue;
      waiting.add(target);
      showWaiting();
    }
  },
  { rootMargin: "200px" },
);

/** An example's text, or its picture over its name. The element is never reused for another. */
function framed(example, path, size = "") {
  const [kind, large] = [`picture ${size}`, size === "large"];
  if (example.text) {
    const props = { key: path, class: `${kind} text`, title: example.text };
    return h("div", { ...props, tabindex: large ? 0 : null }, h("span", {}, example.text));
  }
  const name = shortName(example);
  const mounted = (frame) =>
    large || addresses.has(path) ? show(frame) : comingIntoView.observe(frame);
  const props = { key: path, class: kind, title: example.source, "data-path": path, mounted };
  return h("div", { ...props, role: "img", "aria-label": name }, h("span", {}, name));
}

const thumbnail = ({ id }) => `examples/${id}/thumbnail`;
export const examplePicture = (example) => framed(example, thumbnail(example));
export const smallPicture = (example) => framed(example, thumbnail(example), "small");

/** Those of an action's examples that its sentence does not already quote in full. */
export const unquoted = ({ sentence, examples }) =>
  examples.filter(({ text }) => !(text && sentence.includes(quoted(text))));

/** It shows only in a panel that lacks a picture. */
export const greyHint = () =>
  h(
    "p",
    { class: "quiet grey-hint" },
    "The server has no picture for a grey tile. It shows the originals if it is started with ",
    h("code", {}, "--pictures FOLDER"),
    ".",
  );

export const largePath = (item) => `inbox/${item.id}/picture?large=true`;
export const inboxPicture = (item) => framed(item, `inbox/${item.id}/picture`);
export const largeInboxPicture = (item) => framed(item, largePath(item), "large");
