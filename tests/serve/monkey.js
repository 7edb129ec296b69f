// Presses the page's buttons at random over a bad network, and notes what each press showed.
// It reads the page as a person does, from the screen, and never from the page's own state.
// Every test photo is one flat colour, whose red and green spell its number.

window.monkey = async ({ seed, presses, photos, labels }) => {
  let bits = seed;
  const random = () => {
    bits = (Math.imul(bits, 1664525) + 1013904223) >>> 0;
    return bits / 2 ** 32;
  };
  const oneOf = (list) => list[Math.floor(random() * list.length)];
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const one = (selector) => document.querySelector(selector);
  const named = (text, within) => all("button", within).find((b) => b.textContent.includes(text));
  const log = { asked: [], messages: [], mismatches: [], pressed: 0, dropped: 0 };

  /** Uploads whose answers were lost. Retry asks for them again, though they may have arrived. */
  const unconfirmed = [];
  let outstanding = 0;
  let stormy = true;
  const realFetch = window.fetch;
  window.fetch = async (...request) => {
    const [before, after, luck] = [random() ** 3 * 250, random() ** 3 * 250, random()];
    const dropIf = (unlucky) => {
      if (!(stormy && unlucky)) return;
      log.dropped++;
      throw new TypeError("dropped");
    };
    outstanding++;
    try {
      await sleep(before);
      dropIf(luck < 0.03);
      const response = await realFetch(...request);
      await sleep(after);
      const { body } = request[1];
      if (stormy && luck > 0.95 && body instanceof FormData && body.has("label")) {
        unconfirmed.push(...body.getAll("files").map(({ name }) => [name, body.get("label")]));
      }
      dropIf(luck > 0.95);
      return response;
    } finally {
      outstanding--;
    }
  };

  new MutationObserver((records) => {
    for (const node of records.flatMap((record) => [...record.addedNodes])) {
      if (node.matches?.(".notice.done")) log.messages.push(node.querySelector("p").textContent);
    }
  }).observe(document.body, { childList: true, subtree: true });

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

  const opened = () => one("#teach-drop") && one("#class-title").textContent;
  const tile = () => oneOf(all("#examples li:has(button)"));
  const group = () => oneOf(all(".group:has(button)"));
  const ticked = (within) => all("label:has(:checked)", within).map(photoIn);
  const weighted = [
    [2, () => click(oneOf(all("nav a:is([href='#classes'], [href='#inbox'])")))],
    [0.3, () => click(oneOf(all("nav a")))],
    [3, () => click(oneOf(all("#classes button")))],
    [
      1,
      () => {
        const input = one("#new-class");
        if (input) input.value = oneOf(labels);
        return click(input?.nextSibling);
      },
    ],
    [
      3,
      () => {
        const label = opened();
        const names = drop(one("#teach-drop"), 1 + Math.floor(random() * 3));
        log.asked.push(...names.map((name) => [name, label]));
        return names.length;
      },
    ],
    [4, () => drop(one("#try-drop"), 1).length],
    [1, () => drop(one("#inbox-drop"), 8).length],
    [
      12,
      () => {
        const row = oneOf(all("#candidates li:has(button)"));
        const label = row?.querySelector(".label").textContent;
        return row && ask(row.querySelector("button"), [photoIn(one("#tried"))], label);
      },
    ],
    [
      3,
      () =>
        one("#tried img") && openPicker(named("Another", one("#tried")), [photoIn(one("#tried"))]),
    ],
    [
      10,
      () => {
        const key = oneOf(all("#card li button"));
        if (!key) return false;
        log.asked.push([photoIn(one("#card")), key.querySelector(".label").textContent]);
        const event = { key: key.querySelector("kbd").textContent, bubbles: true };
        return document.body.dispatchEvent(new KeyboardEvent("keydown", event)) || true;
      },
    ],
    [2, () => one("#card") && openPicker(named("/", one("#card")), [photoIn(one("#card"))])],
    [1, () => click(named("One by one"))],
    [0.3, () => click(named("In groups"))],
    [
      6,
      () => {
        const chosen = group();
        if (!chosen) return false;
        const label = chosen.querySelector("h3").textContent.match(/“(.*)”/)?.[1];
        const first = chosen.querySelector("button");
        return label ? ask(first, ticked(chosen), label) : openPicker(first, ticked(chosen));
      },
    ],
    [
      3,
      () => {
        const chosen = tile();
        return chosen && openPicker(named("Move", chosen), [photoIn(chosen)]);
      },
    ],
    [
      6,
      () => {
        const fix = named("Move to “");
        return fix && ask(fix, [photoIn(fix.closest("li"))], fix.textContent.match(/“(.*)”/)[1]);
      },
    ],
    [1.5, () => tile() && click(named("Forget", tile()))],
    [1.5, () => click(named("Rename"))],
    [0.7, () => click(named("Delete class"))],
    [1.5, () => click(oneOf(all("button").filter((b) => b.textContent.includes("Undo"))))],
    [
      2,
      () => {
        const retry = named("Retry");
        if (retry) log.asked.push(...unconfirmed.splice(0));
        return click(retry);
      },
    ],
    [2, () => click(named("Try now"))],
  ];
  const moves = weighted.flatMap(([weight, move]) => Array(Math.round(10 * weight)).fill(move));

  while (log.pressed < presses) {
    const dialog = one("dialog");
    if (await (dialog ? answerDialog(dialog) : oneOf(moves)())) {
      log.pressed++;
      await sleep(random() ** 2 * 120);
      // Actions overlap, but on a slow machine they must not run so far ahead that all are stale.
      while (outstanding > 4) await sleep(20);
    } else await sleep(0);
  }

  stormy = false;
  const { state } = await import("./page/state.js");
  while (state.unanswered || outstanding || one("#uploads progress")) await sleep(50);
  return log;
};
