// Says when a table has columns out of sight.
for (const table of document.querySelectorAll(".table")) {
  const box = table.querySelector(".scroll");
  new ResizeObserver(() => {
    table.querySelector(".more").hidden = box.scrollWidth <= box.clientWidth + 1;
  }).observe(box);
}

// Holds any two versions of an image against each other, either fitted to the screen or pixel for pixel.
for (const gallery of document.querySelectorAll(".gallery")) {
  const find = (selector) => gallery.querySelector(selector);
  const [frame, handle, viewer, zoomButton] = [".frame", ".handle", ".viewer", ".zoom"].map(find);
  const [left, right] = gallery.querySelectorAll("select");
  const versions = [...gallery.querySelectorAll(".versions button")];
  let split = 0.5;

  const show = () => {
    for (const [image, select] of [[".left", left], [".right", right]]) {
      const version = versions[select.selectedIndex];
      find(image).src = version.dataset.whole ?? version.querySelector(".overview").src;
    }
    versions.forEach((each, index) => each.setAttribute("aria-pressed", index === right.selectedIndex));
  };
  // The divider belongs to the frame, so it stays put while an enlarged picture moves under it.
  const divide = (share = split) => {
    split = Math.min(1, Math.max(0, share));
    handle.style.left = `${100 * split}%`;
    handle.setAttribute("aria-valuenow", Math.round(100 * split));
    find(".left").style.clipPath = `inset(0 calc(100% - ${frame.scrollLeft + split * viewer.clientWidth}px) 0 0)`;
  };
  const zoom = (across = 0.5, down = 0.5) => {
    zoomButton.setAttribute("aria-pressed", viewer.classList.toggle("zoomed"));
    frame.scrollTo(across * frame.scrollWidth - frame.clientWidth / 2, down * frame.scrollHeight - frame.clientHeight / 2);
    divide();
  };
  // Calls `move` with how far the pointer has gone, so that merely touching something moves nothing.
  const onDrag = (element, move) => {
    let last;
    element.addEventListener("pointerdown", (event) => {
      if (event.target.closest(".stack, .handle")) element.setPointerCapture((last = event).pointerId);
    });
    element.addEventListener("pointermove", (event) => {
      if (!element.hasPointerCapture(event.pointerId) || !last) return;
      move(event.clientX - last.clientX, event.clientY - last.clientY, event);
      last = event;
    });
  };

  onDrag(handle, (across, down, event) => {
    if (event.pointerType === "mouse" || Math.abs(across) > Math.abs(down)) divide(split + across / viewer.clientWidth);
  });
  onDrag(frame, (across, down, event) => {
    if (event.pointerType === "mouse") frame.scrollBy(-across, -down); // A finger scrolls it natively.
  });
  handle.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key];
    if (step) divide(split + step);
  });
  frame.addEventListener("scroll", () => divide());
  new ResizeObserver(() => divide()).observe(frame);
  if (zoomButton) {
    zoomButton.addEventListener("click", () => zoom());
    frame.addEventListener("dblclick", (event) => {
      const box = frame.getBoundingClientRect();
      zoom((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
    });
  }
  for (const select of [left, right]) select.addEventListener("change", show);
  versions.forEach((each, index) => each.addEventListener("click", () => { right.selectedIndex = index; show(); }));
  right.selectedIndex = 1;
  show();
  divide();
}
