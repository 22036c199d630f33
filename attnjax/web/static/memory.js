// What belongs to this tab alone, and outlasts a reload.

import { state } from "./server.js";

const key = (name) => `attnjax/${state.workspace}/${name}`;

export const recall = (name) => JSON.parse(sessionStorage.getItem(key(name))) ?? {};
export const remember = (name, content) => sessionStorage.setItem(key(name), JSON.stringify(content));
