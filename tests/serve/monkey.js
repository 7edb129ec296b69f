// Presses the page's buttons at random over a bad network, and reads back every sentence on screen.
// It reads the page as a person does, and looks at the page's own state only to know when to wait.
// Every test photo is one flat colour, whose red and green spell its number.

window.makeMonkey = ({ photos, labels }) => {
  let bits = 1;
  const random = () => {
    bits = (Math.imul(bits, 1664525) + 1013904223) >>> 0;
    return bits / 2 ** 32;
  };
  const oneOf = (list) => list[Math.floor(random() * list.length)];
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const one = (selector) => document.querySelector(selector);
  const named = (text, within) => all("button", within).find((b) => b.textContent.includes(text));
  let log = { asked: [], mismatches: [], dropped: 0 };

  let outstanding = 0;
  let stormy = false;
  /** While it is pending, the tab learns nothing new of the server. */
  let blindfold = null;
  const realFetch = window.fetch;
  window.fetch = async (address, options) => {
    const delays = [Math.random(), Math.random()].map((draw) => stormy * draw ** 3 * 120);
    // A panel that fails to load only tries again later, which would slow the test.
    const isChange = options.method !== "GET" && !/holdings|verdict/.test(address);
    const luck = stormy && isChange ? random() : 0.5;
    const dropIf = (unlucky) => {
      if (!unlucky) return;
      log.dropped++;
      throw new TypeError("dropped");
    };
    if (address.includes("state")) await blindfold;
    outstanding++;
    try {
      await sleep(delays[0]);
      dropIf(luck < 0.04);
      const response = await realFetch(address, options);
      await response.clone().arrayBuffer();
      await sleep(delays[1]);
      dropIf(luck > 0.95);
      return response;
    } finally {
      outstanding--;
    }
  };

  /** Each group's photos, as it was first shown. */
  const members = new WeakMap();
  new MutationObserver(() => {
    for (const group of all(".group").filter((node) => !members.has(node))) {
      const names = all("[role=img]", group).map((node) => node.ariaLabel);
      members.set(group, names);
    }
  }).observe(document, { childList: true, subtree: true });

  /** The name of the photo in `frame`, checked against the pixels on show. */
  function photoIn(frame) {
    const name =
      frame.querySelector("[role=img]")?.ariaLabel ?? frame.querySelector("figcaption").textContent;
    const image = frame.querySelector("img");
    if (image?.naturalWidth) {
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas.drawImage(image, 0, 0, 1, 1);
      const [red, green] = canvas.getImageData(0, 0, 1, 1).data;
      const seen = `${16 * Math.floor(red / 16) + Math.floor(green / 16)}.png`;
      if (seen !== name) log.mismatches.push([name, seen]);
    }
    return name;
  }

  const click = (node) => {
    if (!node || node.disabled) return false;
    node.click();
    return true;
  };
  const ask = (node, names, label) =>
    node && !node.disabled && log.asked.push(...names.map((name) => [name, label])) && click(node);

  function drop(zone, count) {
    if (!zone) return [];
    const names = Array.from({ length: count }, () => oneOf(Object.keys(photos)));
    const dataTransfer = new DataTransfer();
    for (const name of names) {
      const bytes = Uint8Array.from(atob(photos[name]), (letter) => letter.charCodeAt(0));
      dataTransfer.items.add(new File([bytes], name));
    }
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    return names;
  }

  /** The photos that the open picker is about. */
  let picking = [];
  const openPicker = (node, names) => {
    picking = names;
    return click(node);
  };

  async function answerDialog(dialog) {
    const input = dialog.querySelector("input");
    if (random() < 0.1) return click(named("Cancel", dialog));
    if (input?.role !== "combobox") {
      if (input) input.value = oneOf(labels);
      return click(dialog.querySelector(".primary"));
    }
    input.value = random() < 0.5 ? oneOf(labels) : "";
    input.dispatchEvent(new Event("input"));
    await sleep(random() * 30);
    const option = oneOf(all("[role=option]"));
    return ask(option, picking, option?.textContent.replace(/^New class “(.*)”$/, "$1"));
  }

  const press = (key) =>
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })) || true;
  const card = () => one("#card figure") && photoIn(one("#card"));
  const tile = () => oneOf(all("#examples li:has(button)"));
  const group = () => oneOf(all(".group:has(button)"));
  const ticked = (within) => all("label:has(:checked)", within).map(photoIn);
  const quotedIn = (node) => node.textContent.match(/“(.*)”/)?.[1];

  function createClass() {
    const input = one("#new-class");
    if (input) input.value = oneOf(labels);
    return click(input?.nextSibling);
  }

  function dropOnClass() {
    const label = one("#teach-drop") && one("#class-title").textContent;
    const names = drop(one("#teach-drop"), 1 + Math.floor(random() ** 3 * 12));
    log.asked.push(...names.map((name) => [name, label]));
    return names.length;
  }

  function teachTried() {
    const row = oneOf(all("#candidates li:has(button)"));
    const label = row?.querySelector(".label").textContent;
    return row && ask(row.querySelector("button"), [photoIn(one("#tried"))], label);
  }

  function labelCard() {
    const key = oneOf(all("#card li button"));
    if (!key) return false;
    log.asked.push([card(), key.querySelector(".label").textContent]);
    return press(key.querySelector("kbd").textContent);
  }

  function acceptGroup() {
    const chosen = group();
    if (!chosen) return false;
    const [label, first] = [quotedIn(chosen.querySelector("h3")), chosen.querySelector("button")];
    return label ? ask(first, ticked(chosen), label) : openPicker(first, ticked(chosen));
  }

  const follow = (words) => () => {
    const fix = named(words);
    return fix && ask(fix, [photoIn(fix.closest("li, .notice"))], quotedIn(fix));
  };
  const withTile = (act) => () => {
    const chosen = tile();
    return chosen && act(chosen);
  };
  const tried = () => [photoIn(one("#tried"))];

  const weighted = [
    [2.5, () => click(oneOf(all("nav a:is([href='#classes'], [href='#inbox'])")))],
    [2, () => click(oneOf(all("nav a")))],
    [3, () => click(oneOf(all("#classes button")))],
    [1, createClass],
    [4, dropOnClass],
    [3, () => drop(one("#try-drop"), 2).length],
    [1, () => drop(one("#inbox-drop"), 10).length],
    [6, teachTried],
    [2, () => one("#tried img") && openPicker(named("Another", one("#tried")), tried())],
    [8, labelCard],
    [1, () => card() && log.asked.push([card(), "(none of these)"]) && press("n")],
    [2, () => one("#card") && press("s")],
    [2, () => card() && openPicker(named("/", one("#card")), [card()])],
    [1, () => click(named("One by one"))],
    [1.5, () => click(named("In groups"))],
    [2, () => click(oneOf(all(".group input")))],
    [6, acceptGroup],
    [0.5, () => click(named("Bring back"))],
    [0.1, () => click(named("Empty the inbox"))],
    [3, withTile((chosen) => openPicker(named("Move", chosen), [photoIn(chosen)]))],
    [1, withTile((chosen) => click(named("Forget", chosen)))],
    [6, follow("Move to “")],
    [6, follow("Change to “")],
    [2, () => click(oneOf(all("#audit .finding .row > button:last-child")))],
    [1, () => click(named("Rename"))],
    [0.4, () => openPicker(one("#class-detail") && named("Merge", one("#class-detail")), [])],
    [0.5, () => click(named("Delete class"))],
    [3, () => press("u")],
    [
      3,
      () => click(oneOf(all("#notices button").filter((b) => /^(Un|Re)do$/.test(b.textContent)))),
    ],
    [3, () => click(oneOf(all("#history li button").slice(0, 6)))],
    [4, () => click(named(random() < 0.7 ? "Retry" : "Cancel"))],
  ];
  const moves = weighted.flatMap(([weight, move]) => Array(Math.round(10 * weight)).fill(move));

  async function idle() {
    const { state } = await import(new URL("page/state.js", location));
    const isBusy = () =>
      outstanding || state.unanswered || one("#sending progress") || state.connection !== "ready";
    for (let calm = 0; calm < 2; calm = isBusy() ? 0 : calm + 1) await sleep(8);
  }

  /** Resolves to what was asked to be taught, once the tab has nothing more to send. */
  async function play(seed, presses) {
    bits = seed;
    stormy = true;
    for (let pressed = 0; pressed < presses; ) {
      const dialog = one("dialog");
      if (await (dialog ? answerDialog(dialog) : oneOf(moves)())) pressed++;
      await sleep(random() ** 2 * 30);
    }
    await (blindfold ? sleep(400) : idle());
    stormy = false;
    const done = log;
    log = { asked: [], mismatches: [], dropped: 0 };
    return done;
  }

  const linesOf = (entry) =>
    entry &&
    all("p, li, :scope > span", entry)
      .map((node) => node.textContent)
      .join("\n");

  async function read() {
    await (await import(new URL("page/sync.js", location))).refresh();
    await idle();
    const sentences = "p, h2, h3, figcaption, .label, #undo-last, #classes button, [role=img]";
    const seen = all(sentences).filter((node) => node.offsetParent && !node.closest("dialog"));
    return seen.map((node) => ({
      text: node.matches("#classes button")
        ? `${node.title}: ${node.lastChild.textContent}`
        : (node.ariaLabel ?? node.textContent),
      kind: node.role ?? node.tagName.toLowerCase(),
      place: node.closest("[id]").id,
      entry: linesOf(node.closest("#history li, .notice, #uploads li")),
      photo: node.closest("#card, #tried")?.querySelector("figcaption")?.textContent.split(" ")[0],
      members: members.get(node.closest(".group")),
      opened: one("#class-title")?.textContent,
    }));
  }

  function blind() {
    const { promise, resolve } = Promise.withResolvers();
    blindfold = promise;
    window.unblind = resolve;
    return idle();
  }

  return { play, read, blind };
};
