return {currentdir = require('lfs').currentdir}
