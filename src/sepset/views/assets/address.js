// A page's state is the part of its address after #, so that reload, Back and a shared link all work.
// `show` is called with it now, and whenever it changes. The function that is returned changes it.
// biome-ignore lint/correctness/noUnusedVariables: Both pages' scripts call it.
function followAddress(show) {
  const read = () => new URLSearchParams(location.hash.slice(1));
  addEventListener("popstate", () => show(read()));
  queueMicrotask(() => show(read()));
  return (state) => {
    const text = String(state);
    // A notebook's frame has no address of its own.
    if (location.protocol !== "about:" && text !== String(read())) {
      history.pushState(null, "", location.href.split("#")[0] + (text && `#${text}`));
    }
    show(state);
  };
}
