-- Stand-in for dok: it only has to load, and to need sundown.
require 'sundown'
dok = {}
return dok
