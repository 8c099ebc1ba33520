const { serve, honest } = require("./serve");

serve(honest);
