from certshift.rules.pack import serve

serve()
