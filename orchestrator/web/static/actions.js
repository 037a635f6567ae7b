// What an agent did during one call. The server has made control characters visible, and the rest is only ever text.

import { h } from "./dom.js";

/** While the call goes on, the list follows its end, unless the reader has scrolled away from there. */
export function actionList(actions, live) {
  const follow = (list) => {
    let following = true;
    const toEnd = () => following && list.scrollTo(0, list.scrollHeight);
    list.onscroll = () => (following = list.scrollHeight - list.scrollTop - list.clientHeight < 40);
    new MutationObserver(toEnd).observe(list, { childList: true, characterData: true, subtree: true });
    requestAnimationFrame(toEnd);
  };
  const item = ({ kind, verb, text }) => h("li", { class: kind }, h("small", verb), h("code", text));
  return h("ol.action-list", { tabindex: 0, "aria-label": "Actions", mounted: live ? follow : undefined }, actions.map(item));
}
