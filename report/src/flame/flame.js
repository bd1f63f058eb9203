// @ts-check
"use strict";

/**
 * A frame, and where it is when nothing is zoomed. `x` and `width` are in percent.
 * @typedef {{node: SVGSVGElement, name: string, x: number, y: number, width: number}} Box
 */

/** The rounding of the positions in the markup. */
const SLACK = 2e-5;

/** @param {Box} inner @param {Box} outer */
function isWithin(inner, outer) {
  return inner.x >= outer.x - SLACK && inner.x + inner.width <= outer.x + outer.width + SLACK;
}

/** Gives `target` the whole width. @param {Box[]} boxes @param {Box} target */
function zoom(boxes, target) {
  for (const box of boxes) {
    const above = box.y < target.y;
    const shown = above ? isWithin(target, box) : isWithin(box, target);
    box.node.style.display = shown ? "" : "none";
    box.node.classList.toggle("above", above);
    box.node.setAttribute("x", `${above ? 0 : ((box.x - target.x) * 100) / target.width}%`);
    box.node.setAttribute("width", `${above ? 100 : (box.width * 100) / target.width}%`);
  }
}

/** Marks the frames that have `text`, and returns the percentage under them. @param {Box[]} boxes @param {string} text */
function search(boxes, text) {
  const wanted = text.trim().toLowerCase();
  const found = boxes.filter((box) =>
    box.node.classList.toggle("found", wanted !== "" && box.name.toLowerCase().includes(wanted)));
  let [covered, end] = [0, 0];
  for (const box of found.sort((a, b) => a.x - b.x)) {
    covered += Math.max(0, box.x + box.width - Math.max(box.x, end));
    end = Math.max(end, box.x + box.width);
  }
  return covered;
}

/** @param {Element} view @returns {Box[]} */
function boxesOf(view) {
  return [...view.querySelectorAll("svg")].map((node) => {
    const [x, y, width] = ["x", "y", "width"].map((name) => parseFloat(node.getAttribute(name) ?? ""));
    return { node, name: node.dataset.name ?? "", x, y, width };
  });
}

/** @param {Element} graph */
function setUp(graph) {
  const part = (/** @type {string} */ selector) => /** @type {HTMLInputElement} */ (graph.querySelector(selector));
  const [input, turn, status] = ["input", ".turn", ".status"].map(part);
  const views = [...graph.querySelectorAll(".view")];
  const boxes = views.map(boxesOf);
  const hint = status.textContent;
  let current = 0;

  const find = (/** @type {string} */ text) => {
    input.value = text;
    const covered = search(boxes[current], text);
    part("output").textContent = text.trim() && `${covered.toFixed(1)}%`;
  };
  const reset = () => {
    boxes.forEach((all) => zoom(all, all[0]));
    find("");
  };
  input.addEventListener("input", () => find(input.value));
  part(".reset").addEventListener("click", reset);
  turn.addEventListener("click", () => {
    views[current].setAttribute("display", "none");
    current = 1 - current;
    views[current].removeAttribute("display");
    turn.setAttribute("aria-pressed", String(current === 1));
    find(input.value);
  });
  for (const box of boxes.flat()) {
    box.node.addEventListener("click", () => zoom(boxes[current], box));
    box.node.addEventListener("pointerenter", () => (status.textContent = box.node.children[0].textContent));
    box.node.addEventListener("mouseleave", () => (status.textContent = hint));
  }

  if (graph === document.firstElementChild) {
    find(new URLSearchParams(location.search).get("s") ?? "");
    addEventListener("keydown", (event) => {
      if (event.key === "Escape") {
        reset();
      } else if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
        event.preventDefault();
        input.focus();
      }
    });
  }
  // The rows of the page's tables lead here.
  for (const link of document.querySelectorAll("a")) {
    if (link.getAttribute("href") === `#${graph.parentElement?.id}`) {
      link.addEventListener("click", () => {
        reset();
        find(link.dataset.function ?? "");
        const lock = boxes[current].find((box) => box.node.matches(".lock") && box.name === link.dataset.lock);
        if (lock) zoom(boxes[current], lock);
      });
    }
  }
}

document.querySelectorAll("svg.flame").forEach(setUp);
