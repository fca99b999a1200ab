import { app } from "../../scripts/app.js";

// The upload button needs a player widget, which the front end gives only to ComfyUI's own audio
// nodes. Without one, MACSLoadAudio cannot even be created. It must come before the button.
app.registerExtension({
  name: "MACS.AudioPlayer",
  beforeRegisterNodeDef(_nodeType, nodeData) {
    if (nodeData.name !== "MACSLoadAudio") return;
    const { audio, ...rest } = nodeData.input.required;
    nodeData.input.required = { audio, audioUI: ["AUDIO_UI", {}], ...rest };
  },
});
