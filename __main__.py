import certshift

certshift.run()
